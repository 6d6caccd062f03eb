"""Functions on buffers become nests."""
