"""Kernel log lines to events: prefixes in lines.py, a module for each driver, bursts in folding.py."""
