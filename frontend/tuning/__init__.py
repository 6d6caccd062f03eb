"""The tuner: it measures candidate schedules in child processes, and keeps the best."""
