"""Runs wavewatch against real hangs and healthy jobs, on the first NVIDIA GPU of this machine."""
