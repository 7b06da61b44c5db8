"""The best few of each row, and the filters that a sampler applies to logits."""

from cannery.catalog import import_family

import_family(__name__)
