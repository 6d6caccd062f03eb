"""The ops of the `es` dialect."""
