"""Passes that carry out schedules and plans, from `nest` down to `scf` and `vector`."""
