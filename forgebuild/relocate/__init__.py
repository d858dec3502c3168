"""Makes installed files independent of their location."""
