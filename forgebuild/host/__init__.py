"""Probes this machine."""
