"""Assembles and copies the folder that the user gets."""
