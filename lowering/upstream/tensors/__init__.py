"""Functions on tensors become graphs."""
