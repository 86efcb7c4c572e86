"""Commands. Each imports what it needs when it runs, so that the agent stays small."""
