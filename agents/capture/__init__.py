"""Looks at a process's waves: consent, limits and the child that holds the debugger."""
