"""One package for each vendor. Each offers start(), and is found by being here."""
