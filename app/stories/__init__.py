"""What stands around an incident: its ranks in groups, its timeline, what to do next, and a report."""
