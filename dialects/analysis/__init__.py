"""Integer arithmetic on sizes, subscripts and bounds, and what can be proved about it."""
