"""Compares the code that two commits generate. Run it with `make replay`."""
