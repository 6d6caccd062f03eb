"""Debug builds, in which each call is checked against the plain version of its function."""
