"""The GPU-hours that jobs have lost by standing still."""
