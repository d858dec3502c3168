"""Turns an optimisation level into a compiler family's flags. Pure."""
