"""Shares finished stages through Conan remotes and site folders."""
