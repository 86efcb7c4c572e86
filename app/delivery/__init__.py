"""Tells people, at least once."""
