"""Takes any files that `wavewatch diagnose` reads, and keeps their findings as a capture."""
