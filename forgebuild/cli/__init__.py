"""The commands. Each parses its arguments, calls one function and prints the result.

There is a file for each section of `--help`. A command imports what it calls inside its own body,
so that it pays only for what it uses, and `--help` for nothing.
"""
