"""Runs a plan. Emits events and never prints."""
