"""Background work, as leased rows."""
