"""Deletes what an incident knows of a job's insides."""
