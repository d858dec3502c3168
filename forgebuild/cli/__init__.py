"""The commands: arguments in, events out."""
