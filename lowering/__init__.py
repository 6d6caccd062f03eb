"""The rewrite framework and every pass, in a folder for each level."""
