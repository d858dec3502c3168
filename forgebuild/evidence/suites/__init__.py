"""Runs the packages' own test suites against a moved copy of a prefix."""
