"""Makes installed files independent of their location."""

# Part of every build key and check key. Raise it when the same input would be rewritten or judged
# differently. tests/test_relocation_samples.py pins sample outputs to it.
VERSION = 3
