"""Each module here has a list called CASES."""
