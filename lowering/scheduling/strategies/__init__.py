"""The ways to schedule a group of nests, one in each file."""
