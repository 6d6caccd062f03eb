"""Which passes run in which order."""

from milliner.pipeline.pipeline import Pipeline

__all__ = ["Pipeline"]
