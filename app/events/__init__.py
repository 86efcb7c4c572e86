"""What drivers have reported."""
