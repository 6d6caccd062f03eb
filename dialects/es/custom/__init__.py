"""Operators that users declare: how they are called, and what they compute."""
