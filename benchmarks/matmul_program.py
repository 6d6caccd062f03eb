"""A hand-scheduled matmul in Accera's usual style. It takes the language as an argument."""

from typing import Any


def scheduled_matmul(
    acc: Any, m: int, n: int, k: int, panel: Any = 128, depth: Any = 256, parallel: bool = False
) -> tuple[Any, tuple[Any, ...]]:
    """`C += A @ B`, with a block of B cached and a 6x16 tile of C cached and kernelized."""
    A = acc.Array(role=acc.Role.INPUT, shape=(m, k))
    B = acc.Array(role=acc.Role.INPUT, shape=(k, n))
    C = acc.Array(role=acc.Role.INPUT_OUTPUT, shape=(m, n))
    nest = acc.Nest(shape=(m, n, k))
    i, j, p = nest.get_indices()

    @nest.iteration_logic
    def _() -> None:
        C[i, j] += A[i, p] * B[p, j]

    schedule = nest.create_schedule()
    jj = schedule.split(j, panel)
    pp = schedule.split(p, depth)
    ppp = schedule.split(pp, 4)
    jjj = schedule.split(jj, 16)
    jjjj = schedule.split(jjj, 8)
    ii = schedule.split(i, 6)
    schedule.reorder(j, p, i, jj, pp, ppp, ii, jjj, jjjj)

    plan = schedule.create_plan()
    plan.cache(B, jj)
    plan.cache(C, ii)
    plan.kernelize(unroll_indices=(ppp, ii, jjj), vectorize_indices=jjjj)
    if parallel:
        plan.parallelize(indices=j)
    return plan, (A, B, C)
