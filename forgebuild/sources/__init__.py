"""Fetches, verifies, unpacks and patches sources."""
