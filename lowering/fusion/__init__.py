"""Groups the ops of a graph into kernels."""
