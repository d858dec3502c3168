"""Builds one stage, from its source to a checked output in the store."""
