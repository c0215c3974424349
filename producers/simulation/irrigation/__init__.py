"""Irrigation controllers, and identical plots on which to compare them."""
