"""Linear attention, which carries a state from token to token."""

from cannery.catalog import import_family

import_family(__name__)
