"""Gauges over time."""
