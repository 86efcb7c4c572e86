"""Removes what is old, so that the database stops growing."""
