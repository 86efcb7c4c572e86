"""Bytes or text to records. Nothing here does I/O."""
