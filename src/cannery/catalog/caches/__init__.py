"""Writing and reading the caches of keys and values."""

from cannery.catalog import import_family

import_family(__name__)
