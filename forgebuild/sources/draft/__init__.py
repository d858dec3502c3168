"""Drafts a recipe from a source that it has looked at."""
