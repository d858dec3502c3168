"""Measures how this Python and its libraries compute. Run it with `python3 -m`."""
