"""Runs checks, audits and verifies a tree, and recognises known issues."""
