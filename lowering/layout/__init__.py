"""Chooses how weights, and the values between kernels, lie in memory."""
