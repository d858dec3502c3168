"""Runs a stage's checks in a moved copy."""
