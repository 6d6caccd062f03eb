"""The release, as the installer recorded it."""

from importlib.metadata import version

__version__ = version("milliner")
