"""Attention, for training and for inference. Every operator here runs on the one core in `core/`."""

from cannery.catalog import import_family

import_family(__name__)
