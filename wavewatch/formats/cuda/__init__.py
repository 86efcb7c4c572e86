"""CUDA core dumps, and the code images inside them."""
