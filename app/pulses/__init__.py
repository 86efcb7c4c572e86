"""Takes pulses in, and knows each node's latest."""
