"""Gated activations, in which one half of a tensor scales the other."""

from cannery.catalog import import_family

import_family(__name__)
