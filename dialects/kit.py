'''Declare an op once; its builder, typed view, IRDL and verifier all follow.

    @op("es")
    class Softmax(Op):
        """Normalise `x` along `axis` so that each slice sums to one."""

        x: Value = operand()
        axis: int = -1
        y: Value = result()

        def infer(self) -> list[Type]:
            return [self.x.type]

`Softmax(x, axis=0)` checks its arguments and builds `es.softmax` at the insertion point.
`view(operation)` reads an existing operation into the same class. A plugin declares a dialect of
its own in the same way.
'''

import dataclasses
import re
import typing
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum, auto
from functools import cache
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeVar, dataclass_transform

from mlir import ir
from mlir.ir import Type, Value

from milliner.dialects.attributes import decode, encode, type_hints
from milliner.dialects.errors import InputError

# One IRDL variadic holds one type, so operands of mixed types travel in a tuple.
PACK = "builtin.unrealized_conversion_cast"
TERMINATOR = "transform.yield"  # The one upstream terminator that accepts any parent.
_SEGMENTS = "operandSegmentSizes"
_OWN_DIALECTS = "es", "nest"


class Kind(IntEnum):  # Its hash is quick.
    OPERAND = auto()
    PACKED = auto()
    ATTRIBUTE = auto()
    RESULT = auto()
    RESULT_TYPE = auto()
    REGION = auto()


class Constraint(NamedTuple):
    """What an operand's type must be."""

    description: str
    accepts: Callable[[Type], bool]


class Field(NamedTuple):
    name: str
    kind: Kind
    hint: Any
    default: Any
    constraint: Constraint | None
    arity: str  # The IRDL keyword for an operand or result.


class _Layout(NamedTuple):
    """An op's fields, sorted once, as passes spend much of their time in reading ops."""

    operands: tuple[Field, ...]
    attributes: tuple[Field, ...]
    result_types: tuple[Field, ...]
    results: tuple[Field, ...]
    regions: tuple[Field, ...]
    has_plain_operands: bool
    has_one_result: bool


def _arity(kind: Kind, hint: Any) -> str:
    if kind is Kind.PACKED or hint is Value:
        return "single"
    return "variadic" if typing.get_origin(hint) is Sequence else "optional"


def operand(
    constraint: Constraint | None = None,
    *,
    default: Any = dataclasses.MISSING,
    packed: bool = False,
) -> Any:
    """A `Value`, `Value | None` or `Sequence[Value]`. Say `packed` if a list mixes types."""
    kind = Kind.PACKED if packed else Kind.OPERAND
    return dataclasses.field(default=default, metadata={"kind": kind, "constraint": constraint})


def result(*, init: Literal[False] = False) -> Any:
    """A `Value`, or a last `Sequence[Value]` of one type. `Op.infer` gives the types."""
    return dataclasses.field(init=init, metadata={"kind": Kind.RESULT})


def result_type() -> Any:
    """The type of the only result, for an op that cannot infer it."""
    return dataclasses.field(metadata={"kind": Kind.RESULT_TYPE})


def region(*, init: Literal[False] = False) -> Any:
    """One `Block`, built with only its terminator. `Op.block_arguments` gives its arguments."""
    return dataclasses.field(init=init, metadata={"kind": Kind.REGION})


class Op:
    """A snapshot of one operation's operands, attributes, results and blocks."""

    NAME: ClassVar[str]
    FIELDS: ClassVar[tuple[Field, ...]]
    operation: ir.Operation

    def check(self) -> None:
        """Raise `InputError` if the operands and attributes do not make sense together."""

    def check_in_place(self) -> None:
        """Like `check`, for what shows only in finished IR: regions, parents and users."""

    def infer(self) -> Sequence[Type]:
        """The types of the results."""
        return [getattr(self, field.name) for field in self.fields(Kind.RESULT_TYPE)]

    def block_arguments(self) -> Sequence[Type]:
        return ()

    @classmethod
    @cache
    def fields(cls, *kinds: Kind) -> tuple[Field, ...]:
        return tuple(field for field in cls.FIELDS if field.kind in kinds)

    @classmethod
    @cache
    def _layout(cls) -> _Layout:
        operands, results = cls.fields(Kind.OPERAND, Kind.PACKED), cls.fields(Kind.RESULT)
        return _Layout(
            operands,
            cls.fields(Kind.ATTRIBUTE),
            cls.fields(Kind.RESULT_TYPE),
            results,
            cls.fields(Kind.REGION),
            all(field.hint is Value for field in operands),
            [field.hint for field in results] == [Value],
        )

    @classmethod
    def match(cls, operation: ir.Operation | None) -> Self | None:
        """View `operation` as this op, if it is one."""
        if operation is None or operation.operation.name != cls.NAME:
            return None
        instance = object.__new__(cls)
        instance._read(operation.operation)
        return instance

    def inputs(self) -> Iterator[Value]:
        """Every operand that is present, lists flattened."""
        for field in self.fields(Kind.OPERAND, Kind.PACKED):
            yield from _listed(getattr(self, field.name))

    def verify(self) -> None:
        """Check an operation that may have been parsed or rewritten."""
        self._check_arguments()
        expected, found = list(self.infer()), list(self.operation.results.types)
        if expected != found:
            raise InputError(f"gives {_names(expected)}, not {_names(found)}")
        for field in self.fields(Kind.REGION):
            expected = list(self.block_arguments())
            if list(getattr(self, field.name).arguments.types) != expected:
                raise InputError(f"'{field.name}' must take {_names(expected)}")
        self.check_in_place()

    def __post_init__(self) -> None:
        self._check_arguments()
        result_types = list(self.infer())
        attributes = {
            field.name: encode(float(value) if field.hint is float else value)
            for field in self.fields(Kind.ATTRIBUTE)
            if (value := getattr(self, field.name)) is not None
        }
        groups = [self._operand_group(f) for f in self.fields(Kind.OPERAND, Kind.PACKED)]
        if sum(field.arity != "single" for field in self.fields(Kind.OPERAND)) > 1:
            attributes[_SEGMENTS] = ir.DenseI32ArrayAttr.get([len(group) for group in groups])
        operation = ir.Operation.create(
            self.NAME,
            results=result_types,
            operands=[value for group in groups for value in group],
            attributes=attributes,
            regions=len(self.fields(Kind.REGION)),
        ).operation
        for body in operation.regions:
            block = body.blocks.append(*self.block_arguments())
            ir.Operation.create(TERMINATOR, ip=ir.InsertionPoint(block))
        self._read_outputs(operation)

    def _check_arguments(self) -> None:
        for field in self.fields(Kind.OPERAND, Kind.PACKED):
            for value in _listed(getattr(self, field.name)):
                if field.constraint and not field.constraint.accepts(value.type):
                    wanted = field.constraint.description
                    raise InputError(f"'{field.name}' must be {wanted}, not {value.type}")
        self.check()

    def _operand_group(self, field: Field) -> list[Value]:
        values = _listed(getattr(self, field.name))
        if field.kind is Kind.OPERAND:
            return values
        packed = ir.TupleType.get_tuple([value.type for value in values])
        return [ir.Operation.create(PACK, results=[packed], operands=values).result]

    def _read(self, operation: ir.Operation) -> None:
        layout, attributes, own = self._layout(), operation.attributes, self.__dict__
        if layout.has_plain_operands:
            values = operation.operands
            for number, field in enumerate(layout.operands):
                own[field.name] = values[number]
        else:
            has_sizes = len(layout.operands) > 1 and _SEGMENTS in attributes
            sizes = _listed_sizes(attributes[_SEGMENTS]) if has_sizes else None
            self._bind(layout.operands, list(operation.operands), sizes)
        for field in layout.attributes:
            name = field.name
            is_given = name in attributes
            own[name] = _decoded(attributes[name], field.hint) if is_given else field.default
        for field in layout.result_types:
            own[field.name] = operation.result.type
        self._read_outputs(operation)

    def _read_outputs(self, operation: ir.Operation) -> None:
        self.operation, layout = operation, self._layout()
        if layout.has_one_result:
            self.__dict__[layout.results[0].name] = operation.result
        else:
            self._bind(layout.results, list(operation.results), None)
        for number, field in enumerate(layout.regions):
            self.__dict__[field.name] = operation.regions[number].blocks[0]

    def _bind(
        self, fields: Sequence[Field], values: list[Value], sizes: Sequence[int] | None
    ) -> None:
        if sizes is None:
            spare = len(values) - len(fields) + 1
            sizes = [1 if field.arity == "single" else spare for field in fields]
        for field, size in zip(fields, sizes, strict=True):
            group, values = values[:size], values[size:]
            if field.kind is Kind.PACKED:
                setattr(self, field.name, _unpack(group[0]))
            elif field.arity == "variadic":
                setattr(self, field.name, tuple(group))
            else:
                setattr(self, field.name, group[0] if group else None)


OPS: dict[str, type[Op]] = {}
UNREGISTERED: list[type[Op]] = []  # Plugins' ops, until the context is next entered.
_OpT = TypeVar("_OpT", bound=Op)


@dataclass_transform(eq_default=False, field_specifiers=(operand, result, result_type, region))
def op(dialect: str, name: str = "") -> Callable[[type[_OpT]], type[_OpT]]:
    """Declare an op of `dialect`. Its `name` defaults to the class's, in snake case."""
    if not isinstance(dialect, str) or not re.fullmatch(r"[a-zA-Z_]\w*", dialect, re.ASCII):
        raise InputError('name the dialect with one word, as in @op("toy")')

    def declare(cls: type[_OpT]) -> type[_OpT]:
        if not isinstance(cls, type) or not issubclass(cls, Op):
            raise InputError(f'@op("{dialect}") declares a class that derives from Op')
        declared: Any = dataclasses.dataclass(eq=False, repr=False)(cls)
        cls.NAME = f"{dialect}.{name or snake_case(cls.__name__)}"
        cls.FIELDS = tuple(
            Field(
                field.name,
                kind := field.metadata.get("kind", Kind.ATTRIBUTE),
                hint := type_hints(declared)[field.name],
                field.default,
                field.metadata.get("constraint"),
                _arity(kind, hint),
            )
            for field in dataclasses.fields(declared)
        )
        if not cls.__module__.startswith("milliner."):
            _admit(cls)
        OPS[cls.NAME] = cls
        return cls

    return declare


def _admit(cls: type[Op]) -> None:
    """MLIR keeps an op for good, so a plugin that is loaded again must not change its form."""

    def form(each: type[Op]) -> list[object]:
        return [(x.name, x.kind, x.arity, x.default is dataclasses.MISSING) for x in each.FIELDS]

    dialect, _, name = cls.NAME.partition(".")
    if dialect in _OWN_DIALECTS:
        raise InputError(f"'{dialect}' is Milliner's dialect: choose another name")
    if not re.fullmatch(r"[a-zA-Z_][\w.]*", name, re.ASCII):
        raise InputError(f"name an op with letters, digits, dots and underscores, not {name!r}")
    for field in cls.fields(Kind.ATTRIBUTE):
        if Value in (field.hint, *typing.get_args(field.hint)):
            raise InputError(f"'{field.name}' of {cls.NAME} needs '= operand()' or '= result()'")
    if cls.NAME not in OPS:
        UNREGISTERED.append(cls)
    elif form(OPS[cls.NAME]) != form(cls):
        raise InputError(f"'{cls.NAME}' is already declared with other fields: restart Python")


def view(operation: ir.Operation) -> Op | None:
    """The typed view of a declared operation; None for an upstream one."""
    cls = OPS.get(operation.operation.name)
    return cls.match(operation) if cls else None


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


@cache
def _listed_sizes(attribute: ir.DenseI32ArrayAttr) -> tuple[int, ...]:
    return tuple(attribute)


def _decoded(attribute: ir.Attribute, hint: Any) -> Any:
    return attribute if hint is ir.Attribute else _decoded_once(attribute, hint)


_decoded_once = cache(decode)  # Rules read the same few attributes again and again.


def _listed(value: Value | Sequence[Value] | None) -> list[Value]:
    if value is None:
        return []
    return [value] if isinstance(value, Value) or not isinstance(value, Sequence) else list(value)


def _unpack(value: Value) -> tuple[Value, ...]:
    if not isinstance(value, ir.OpResult) or value.owner.operation.name != PACK:
        raise InputError(f"a list of operands must come from {PACK}")
    return tuple(value.owner.operands)


def _names(types: Sequence[Type]) -> str:
    return "(" + ", ".join(map(str, types)) + ")"
