"""Running one pass on MLIR's pass manager."""

from contextlib import ExitStack

from mlir import ir
from mlir.passmanager import ExternalPass, PassManager

from milliner.dialects.errors import InputError
from milliner.dialects.program import Program, reported
from milliner.lowering.debug.clone import keeping_plain
from milliner.lowering.framework import guards
from milliner.lowering.framework.passes import Pass
from milliner.pipeline.syntax import options_of


def upstream_manager(step: str) -> PassManager:
    """Raises `ValueError` if MLIR has no such pass or option."""
    manager = PassManager("builtin.module")
    manager.enable_verifier(False)
    manager.add(step)
    return manager


def run_upstream(step: str, program: Program) -> None:
    with reported():
        upstream_manager(step).run(program.operation)


def run_own(step: str, own: Pass, program: Program, following: Pass | None = None) -> None:
    """An exception or invalid IR from a user's pass is reported as that pass's error.

    Verifying is slow, so a run of built-in passes is verified once, when none is `following`.
    """
    raised: list[BaseException] = []
    options = options_of(step, own)

    def run(module: ir.Operation, handle: ExternalPass) -> None:
        """An exception that crossed the pass manager would leave the context marked as running."""
        try:
            with ExitStack() as stack:
                if not own.is_built_in and not own.rules:
                    stack.enter_context(keeping_plain(module.operation))
                    stack.enter_context(guards.answerable("pass", own.name))
                    stack.enter_context(guards.replacing("erase", guards.erase_if_unused))
                own.run(module.operation, **options)
        except BaseException as error:
            raised.append(error)
            handle.signal_pass_failure()

    manager = PassManager("builtin.module")
    manager.enable_verifier(not (own.is_built_in and following and following.is_built_in))
    manager.add(run, name=own.name, argument=own.name, description=own.summary)
    try:
        with reported():
            manager.run(program.operation)
        if not own.is_built_in:
            program.verify()
    except InputError as error:
        if raised:
            raise raised[0] from raised[0].__cause__
        if own.is_built_in:
            raise
        message = f"pass '{own.name}' left invalid IR: {error.message}"
        raise guards.RuleError(message, error.where) from None
