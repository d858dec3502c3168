"""Finds out which of the host's files a build reads, since no key can foresee that."""
