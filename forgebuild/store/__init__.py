"""Keeps finished stages."""
