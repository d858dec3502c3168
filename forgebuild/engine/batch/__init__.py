"""Turns a build, or a run from a pack, into scheduler jobs. One module per scheduler."""
