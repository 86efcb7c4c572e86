"""The server, a folder for each feature."""
