"""The records that every other part shares. Unknown is None, never 0."""
