"""Applying a stage's patches, and editing them as commits in a git tree."""
