"""Carries out `nest.inline`, before the steps that ask what each nest reads."""

from mlir import ir

from milliner.dialects.nest.producers import inline_producers
from milliner.lowering.framework.passes import module_pass


@module_pass("nest-inline")
def inline(module: ir.Operation) -> None:
    """Put the logic of each inlined producer where its values are read."""
    inline_producers(module)
