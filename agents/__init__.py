"""What runs on a node: backends, the pulse loop, captures and the uplink."""
