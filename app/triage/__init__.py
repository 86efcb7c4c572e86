"""Acknowledging and escalating incidents, and saying that a job is meant to wait."""
