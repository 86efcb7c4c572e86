"""What AMD's driver, runtime and debuggers write."""
