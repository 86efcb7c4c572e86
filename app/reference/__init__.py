"""The API, as a page to read."""
