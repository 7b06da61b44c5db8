"""Layer norms, RMS norms, group norms and batch norms."""

from cannery.catalog import import_family

import_family(__name__)
