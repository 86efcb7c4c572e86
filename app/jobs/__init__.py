"""Jobs and their ranks."""
