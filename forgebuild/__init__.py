"""forgebuild. Its commands and files are public; these modules are private."""

__version__ = "0.3.0"
