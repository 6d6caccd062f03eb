"""The loop-nest language: Python that is traced into the `nest` dialect."""
