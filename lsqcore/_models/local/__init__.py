"""A regression for each window or group."""
