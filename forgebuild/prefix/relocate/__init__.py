"""Makes installed files independent of their location."""

# Part of every build key. Raise it when the same input would be rewritten differently.
VERSION = 3
