"""Device output against its golden: the verdict by a precision standard, and why."""
