"""Turns arithmetic on dequantised numbers into arithmetic on their codes."""
