"""Mixtures of experts: choosing experts, sending tokens to them, and summing what comes back."""

from cannery.catalog import import_family

import_family(__name__)
