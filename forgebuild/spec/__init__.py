"""Reads recipes, stacks and profiles into frozen types."""
