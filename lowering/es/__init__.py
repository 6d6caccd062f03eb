"""Passes that simplify a graph and recognise larger operators in it."""
