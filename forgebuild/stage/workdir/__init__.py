"""A stage's work folder: its journal, and whether its tree may continue."""
