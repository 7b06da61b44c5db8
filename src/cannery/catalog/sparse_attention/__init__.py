"""Attention over chosen keys, the indexers that choose them, ATB's attention, and the merging of partial results."""

from cannery.catalog import import_family

import_family(__name__)
