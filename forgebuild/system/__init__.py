"""Errors, events, files, leases and processes. Knows nothing of recipes."""
