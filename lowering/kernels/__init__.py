"""Passes that fuse a graph and turn each group into a scheduled nest."""
