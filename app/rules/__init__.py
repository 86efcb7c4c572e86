"""Rules and silences: from the API, the pages, and a file."""
