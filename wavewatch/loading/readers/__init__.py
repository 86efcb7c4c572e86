"""One module for each kind of file. Each offers READER, and is found by being here."""
