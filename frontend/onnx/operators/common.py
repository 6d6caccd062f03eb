"""The former place of `milliner.importing.common`: import from there."""

from milliner.importing.common import *  # noqa: F403
