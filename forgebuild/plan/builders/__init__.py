"""Turns a stage into commands, with one module per build system. Pure."""
