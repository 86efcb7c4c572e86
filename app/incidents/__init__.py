"""Opens, pages and resolves incidents."""
