"""Tests, verifies and reports on a prefix."""
