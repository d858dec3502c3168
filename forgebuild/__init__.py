"""forgebuild. Its commands and files are public; these modules are private."""
