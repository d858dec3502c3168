"""The files by which a prefix is entered: `activate`, `run` and the modulefiles."""
