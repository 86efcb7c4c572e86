"""What a large fleet costs wavewatch, beside what it costs Prometheus."""
