"""Puts a node in maintenance, or retires it."""
