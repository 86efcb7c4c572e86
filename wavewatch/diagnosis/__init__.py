"""Records to verdicts. Pure functions; time is an argument."""
