"""Lowering the precision of a float graph, to a graph that says what is rounded, and how."""
