"""TTK golden plugins, both ways: running those of a user, and serving as one."""
