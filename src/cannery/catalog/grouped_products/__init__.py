"""Matrix products in which each group of rows has an expert's weights, alone and fused with what follows them."""

from cannery.catalog import import_family

import_family(__name__)
