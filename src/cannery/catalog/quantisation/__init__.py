"""Quantisation: static, by rows, by blocks and in the MX formats."""

from cannery.catalog import import_family

import_family(__name__)
