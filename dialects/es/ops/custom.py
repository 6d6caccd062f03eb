"""The one op in which users' operators travel, and the ops that serve it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, TypeVar

import numpy as np
from mlir import ir
from mlir.ir import Attribute, Block, Type, Value

from milliner.dialects.errors import InputError
from milliner.dialects.es.ops.base import TensorOp
from milliner.dialects.es.prototypes.model import Arity, Port, Prototype
from milliner.dialects.es.prototypes.parser import parse_prototype
from milliner.dialects.es.settings import StoredArray, decode_settings
from milliner.dialects.es.types import ANY_TENSOR, subgraph_type, types_in, unshaped_type
from milliner.dialects.kit import Op, op, operand, region, result, result_type
from milliner.dialects.navigate import producer

_T = TypeVar("_T")


@op("es")
class Custom(TensorOp):
    """A call of the operator that `prototype` declares, as one `REG_OP` block.

    - `xs` holds the inputs and then the subgraphs, and `settings` the attributes.
    - `counts` says how many values each input, subgraph and output has, unless each has one.
    - Unless the operator has just one output, the result is a tuple, which `es.output` reads.
    - `built_in` marks a call, such as one of `If`, that shape inference turns into other ops.
    - `kernel` names the function that computes it, from `es-define-kernels` on, and `fuses` says
      that this can anchor a group.
    """

    xs: Sequence[Value] = operand(packed=True)
    prototype: str
    settings: Attribute
    type: Type = result_type()
    counts: Sequence[int] | None = None
    built_in: bool | None = None
    kernel: str | None = None
    fuses: bool | None = None

    @cached_property
    def declared(self) -> Prototype:
        return parse_prototype(self.prototype)

    @property
    def name(self) -> str:
        return self.declared.name

    def arguments(self, xs: Sequence[Any] | None = None) -> dict[str, Any]:
        """What the call was given, by parameter. `xs` stand in for its operands."""
        declared = self.declared
        ports = declared.named([*declared.inputs, *declared.subgraphs])
        groups = _grouped(self.xs if xs is None else xs, [*ports.values()], self._counts)
        return dict(zip(ports, groups, strict=True)) | decode_settings(declared, self.settings)

    def by_output(self, values: Sequence[_T]) -> list[_T | tuple[_T, ...] | None]:
        """Share among the outputs something that there is one of for each result."""
        return _grouped(values, self.declared.outputs, self.output_counts)

    @property
    def output_counts(self) -> Sequence[int]:
        return self._counts[len(self._counts) - len(self.declared.outputs) :]

    def outputs(self) -> list[tuple[int, Value]]:
        """The tensors that it gives and the graph reads, each with its position."""
        if self.declared.has_one_output:
            return [(0, self.y)]
        readers = (Output.match(use.owner) for use in self.y.uses)
        return [(each.index, each.y) for each in readers if each]

    def infer(self) -> list[Type]:
        return [self.type]

    @cached_property
    def _counts(self) -> Sequence[int]:
        return [1] * len(self._ports) if self.counts is None else self.counts

    @property
    def _ports(self) -> list[Port]:
        return [*self.declared.inputs, *self.declared.subgraphs, *self.declared.outputs]

    def _check_arguments(self) -> None:
        declared, counts, results = self.declared, self._counts, types_in(self.type)
        if len(counts) != len(self._ports) or not all(map(_allows, self._ports, counts)):
            raise InputError(f"the counts {list(counts)} do not fit the ports of {self.name}")
        inputs, outputs = sum(counts[: len(declared.inputs)]), sum(self.output_counts)
        if (wanted := sum(counts) - outputs) != len(self.xs):
            raise InputError(f"{self.name} takes {wanted} operands, not {len(self.xs)}")
        if len(results) != outputs or declared.has_one_output == isinstance(
            self.type, ir.TupleType
        ):
            raise InputError(f"the outputs of {self.name} are not a {self.type}")
        for each in [*(x.type for x in self.xs[:inputs]), *results]:
            if not ANY_TENSOR.accepts(each):
                raise InputError(f"{self.name} takes and gives tensors, not {each}")
        if not all(producer(x, Subgraph) for x in self.xs[inputs:]):
            raise InputError(f"the subgraphs of {self.name} must come from {Subgraph.NAME}")
        decode_settings(declared, self.settings)

    def check_in_place(self) -> None:
        if not self.declared.has_one_output and len(self.outputs()) < len(list(self.y.uses)):
            raise InputError(f"only {Output.NAME} can read the results of {self.name}")


@op("es")
class Output(Op):
    """One of the tensors that an `es.custom` gives."""

    results: Value = operand()
    index: int
    y: Value = result()

    def check(self) -> None:
        if not isinstance(self.results.type, ir.TupleType) or not producer(self.results, Custom):
            raise InputError(f"reads the tuple that an {Custom.NAME} gives")
        if not 0 <= self.index < self.results.type.num_types:
            raise InputError(f"there is no output {self.index}")

    def infer(self) -> list[Type]:
        return [self.results.type.get_type(self.index)]


@op("es")
class Subgraph(Op):
    """A function of tensors, for an `es.custom`. It may use those around it."""

    END: ClassVar = "gpu.yield"  # The one upstream terminator that takes tensors in any parent.

    y: Value = result()
    body: Block = region()

    @staticmethod
    def of(value: Value) -> Subgraph:
        found = producer(value, Subgraph)
        assert found
        return found

    @property
    def returned(self) -> list[Value]:
        return list(self.body.operations[-1].operands)

    def infer(self) -> list[Type]:
        return [subgraph_type()]

    def block_arguments(self) -> list[Type]:
        return list(self.body.arguments.types)

    def check_in_place(self) -> None:
        types = [*self.block_arguments(), *(each.type for each in self.returned)]
        if self.body.operations[-1].name != self.END or not all(map(ANY_TENSOR.accepts, types)):
            raise InputError(f"takes tensors, and ends in a {self.END} of tensors")


@op("es")
class Literal(Op):
    """Numbers that will take the element type of the tensors beside them, once that is known."""

    value: StoredArray
    y: Value = result()

    @staticmethod
    def of(numbers: Any) -> Literal:
        return Literal(StoredArray.of(np.asarray(numbers)))

    @property
    def numbers(self) -> Any:
        return self.value.array().tolist()

    def check(self) -> None:
        self.value.array()

    def infer(self) -> list[Type]:
        return [unshaped_type()]


def _allows(port: Port, count: int) -> bool:
    return count == 1 or (
        count >= 0 if port.is_dynamic else not count and port.arity is not Arity.ONE
    )


def _grouped(
    values: Sequence[_T], ports: Sequence[Port], counts: Sequence[int]
) -> list[_T | tuple[_T, ...] | None]:
    rest = iter(values)
    groups = ((port, tuple(islice(rest, n))) for port, n in zip(ports, counts, strict=False))
    return [group if port.is_dynamic else next(iter(group), None) for port, group in groups]
