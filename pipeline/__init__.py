"""Which passes run in which order."""

from milliner.pipeline.pipeline import Pipeline
from milliner.pipeline.report import PassReport, Report

__all__ = ["PassReport", "Pipeline", "Report"]
