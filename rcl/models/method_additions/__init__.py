"""The additions that single methods make to a network."""
