"""The jobs that all stages share."""
