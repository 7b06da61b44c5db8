"""Collectives that are fused with a product, or with the routing of tokens to experts."""

from cannery.catalog import import_family

import_family(__name__)
