"""Turns compiled programs into HAT packages, and loads them."""
