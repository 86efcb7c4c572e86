"""What the kernel tells about processes, memory and drivers."""
