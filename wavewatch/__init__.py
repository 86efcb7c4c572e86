"""Finds the job, rank, kernel and wave behind a GPU hang. Every Python name in here is internal."""

__version__ = "0.2.0"
