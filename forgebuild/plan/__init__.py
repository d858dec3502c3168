"""Resolves and orders the stages, and computes their keys."""
