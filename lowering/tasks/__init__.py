"""Passes on the graph of kernel calls: parallel phases, then the arena."""
