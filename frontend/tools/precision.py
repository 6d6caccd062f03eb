"""The options that lower a model's precision."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from milliner.dialects.errors import InputError

if TYPE_CHECKING:
    from milliner.dialects.program import Program
    from milliner.pipeline import Pipeline
    from milliner.precision.request import Request


def declare_precision(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--precision",
        choices=("float32", "bfloat16", "int8", "int4"),
        help="of weights and products (default: float32, which leaves the model as it is)",
    )
    add(
        "--calibrate",
        action="append",
        default=[],
        metavar="DATA.npz",
        help="samples along a new first axis of each input, which fix convolutions' scales",
    )
    add(
        "--keep",
        action="append",
        default=[],
        metavar="PATTERN",
        help="leave the nodes of this name in float32; a * stands for any text",
    )


def request_for(options: argparse.Namespace, pipeline: Pipeline) -> Request | None:
    """None if the model is to stay as it is."""
    if options.precision in (None, "float32"):
        if options.calibrate or options.keep:
            raise InputError("--calibrate and --keep are for a lower --precision, such as int8")
        return None
    from milliner.precision.request import Request

    return Request.of(options.precision, options.calibrate or None, options.keep, pipeline)


def lower_precision(program: Program, request: Request | None) -> None:
    if request and not request.apply(program):
        note = f"no layer is in {request.precision}: each is kept, tiny, or has no constant weights"
        print(f"milliner: warning: {note}", file=sys.stderr)
