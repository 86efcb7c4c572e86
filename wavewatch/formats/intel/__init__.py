"""What Intel's Xe driver prints and answers."""
