"""Matrix products of quantised tensors, alone and in groups."""

from cannery.catalog import import_family

import_family(__name__)
