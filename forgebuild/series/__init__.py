"""A stage's patches as commits in a git tree, and back."""
