"""Pointers, memrefs and calls into the runtime, as the passes of this level build them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mlir import ir
from mlir.dialects import llvm

from milliner.dialects import emit
from milliner.dialects.attributes import lookup
from milliner.dialects.interface import Status
from milliner.dialects.navigate import ancestors, body, operations
from milliner.dialects.nest.number import Number
from milliner.dialects.scalar_type import ScalarType

ALIGNMENT = 64
HIDDEN = 1  # LLVM's visibility.

# On a function whose last argument points to the status of the call from C.
TAKES_STATUS = "milliner.takes_status"
# On an entry that takes its arguments by MLIR's convention, since no `Interface` describes them.
MLIR_ENTRY = "milliner.mlir_entry"

_DYNAMIC = -(2**31)  # Among an address's constant indices: the next operand.


def pointer() -> ir.Type:
    return ir.Type.parse("!llvm.ptr")


def integer(bits: int) -> ir.Type:
    return ir.IntegerType.get_signless(bits)


def constant(number: int, bits: int = 64) -> ir.Value:
    return emit.value(
        "arith.constant", integer(bits), value=ir.IntegerAttr.get(integer(bits), number)
    )


def compare(relation: str, left: ir.Value, right: ir.Value) -> ir.Value:
    predicate = ("eq", "ne", "slt", "sle", "sgt", "sge").index(relation)
    return emit.value("arith.cmpi", integer(1), left, right, predicate=predicate)


def cast(value: ir.Value, wanted: ir.Type) -> ir.Value:
    """Move between a type and its LLVM form. The conversion to LLVM cancels these out."""
    if value.type == wanted:
        return value
    return emit.value("builtin.unrealized_conversion_cast", wanted, value)


def llvm_type(original: ir.Type) -> ir.Type:
    """What upstream's conversion makes of a type."""
    if isinstance(original, ir.MemRefType):
        axes = f", array<{original.rank} x i64>" * 2 if original.rank else ""
        return ir.Type.parse(f"!llvm.struct<(ptr, ptr, i64{axes})>")
    if isinstance(original, ir.VectorType):
        return ir.VectorType.get(original.shape, llvm_type(original.element_type))
    return integer(64) if isinstance(original, ir.IndexType) else original


def pack(struct: ir.Type, fields: Sequence[tuple[Sequence[int], ir.Value]]) -> ir.Value:
    """A struct, from values and their positions."""
    packed = emit.value("llvm.mlir.poison", struct)
    for path, field in fields:
        position = ir.DenseI64ArrayAttr.get(list(path))
        packed = emit.value("llvm.insertvalue", struct, packed, field, position=position)
    return packed


def memref_at(
    address: ir.Value,
    buffer: ir.MemRefType,
    sizes: Sequence[ir.Value] | None = None,
    strides: Sequence[ir.Value] | None = None,
    offset: ir.Value | None = None,
) -> ir.Value:
    """View `address` as `buffer`. Sizes default to the type's, and strides to row-major ones."""
    sizes = [constant(size) for size in buffer.shape] if sizes is None else sizes
    strides = dense_strides(sizes) if strides is None else strides
    fields: list[tuple[Sequence[int], ir.Value]]
    fields = [([0], address), ([1], address), ([2], constant(0) if offset is None else offset)]
    fields += [([3, axis], size) for axis, size in enumerate(sizes)]
    fields += [([4, axis], stride) for axis, stride in enumerate(strides)]
    return cast(pack(llvm_type(buffer), fields), buffer)


def address_of_buffer(buffer: ir.Value) -> ir.Value:
    """The address from which a memref's offset counts."""
    descriptor = cast(buffer, llvm_type(buffer.type))
    position = ir.DenseI64ArrayAttr.get([1])
    return emit.value("llvm.extractvalue", pointer(), descriptor, position=position)


def shifted(address: ir.Value, offset: ir.Value) -> ir.Value:
    """The address so many bytes further on."""
    return llvm.getelementptr(pointer(), address, [offset], [_DYNAMIC], integer(8), None)


def span_of(buffer: ir.Value) -> list[ir.Value]:
    """The address of a flat buffer, and its bytes."""
    count = emit.value("memref.dim", ir.IndexType.get(), buffer, emit.index_constant(0))
    size = Number(count, ScalarType.index).cast(ScalarType.int64) * element_bytes(buffer.type)
    return [address_of_buffer(buffer), size.value]


def dense_strides(sizes: Sequence[ir.Value]) -> list[ir.Value]:
    strides = [constant(1)] if sizes else []
    for size in reversed(sizes[1:]):
        strides.insert(0, emit.value("arith.muli", size.type, strides[0], size))
    return strides


def element_bytes(buffer: ir.MemRefType) -> int:
    return ScalarType.from_mlir(buffer.element_type).bytes


def stack_slot(function: ir.Operation, element: ir.Type, alignment: int) -> ir.Value:
    """Room for `element`, taken once at the entry of `function`, however often a loop uses it."""
    with ir.InsertionPoint.at_block_begin(body(function)):
        count = constant(1)
        return emit.value("llvm.alloca", pointer(), count, elem_type=element, alignment=alignment)


def after_stack_slots(function: ir.Operation) -> ir.InsertionPoint:
    slots = [each for each in operations(body(function)) if each.name == "llvm.alloca"]
    if not slots:
        return ir.InsertionPoint.at_block_begin(body(function))
    return ir.InsertionPoint.after(slots[-1])


def guard_rest_of_block(holds: ir.Value) -> None:
    """Run what follows the definition of `holds` only if it does. Else the block gives zeros."""
    start = holds.owner.operation
    siblings = operations(start.block)
    *rest, terminator = siblings[siblings.index(start) + 1 :]
    yielded = list(terminator.operands)
    with ir.InsertionPoint(terminator), terminator.location:
        branch = emit.operation("scf.if", [holds], [value.type for value in yielded], 2)
        with ir.InsertionPoint(branch.regions[0].blocks.append()):
            end = emit.operation("scf.yield", yielded)
        with ir.InsertionPoint(branch.regions[1].blocks.append()):
            zeros = [cast(emit.value("llvm.mlir.zero", llvm_type(x.type)), x.type) for x in yielded]
            emit.operation("scf.yield", zeros)
    for operation in rest:
        operation.move_before(end)
    for position, result in enumerate(branch.results):
        terminator.operands[position] = result


@contextmanager
def requiring(holds: ir.Value, failure: Status, status: ir.Value) -> Iterator[None]:
    """For an entry: the block runs, with the status OK, only if `holds`."""
    emit.operation("llvm.store", [constant(failure, 32), status])
    with emit.when(holds):
        emit.operation("llvm.store", [constant(Status.OK, 32), status])
        yield


def is_ok(status: ir.Value) -> ir.Value:
    return compare("eq", emit.value("llvm.load", integer(32), status), constant(Status.OK, 32))


def address_of(symbol: str) -> ir.Value:
    return emit.value(
        "llvm.mlir.addressof", pointer(), global_name=ir.FlatSymbolRefAttr.get(symbol)
    )


def llvm_function(name: str, arguments: Sequence[ir.Type], result: ir.Type | None) -> ir.Operation:
    """A function that C can call, with an empty block."""
    signature = ir.Type.parse(f"!llvm.func<{result or 'void'} ({', '.join(map(str, arguments))})>")
    made = emit.operation("llvm.func", regions=1, sym_name=name, function_type=signature)
    made.regions[0].blocks.append(*arguments)
    return made


def llvm_call(
    callee: str | ir.Value, operands: Sequence[ir.Value], results: Sequence[ir.Type]
) -> ir.Operation:
    """Call a function by its name or its address."""
    named = {"callee": ir.FlatSymbolRefAttr.get(callee)} if isinstance(callee, str) else {}
    operands = operands if named else [callee, *operands]
    return emit.operation(
        "llvm.call",
        operands,
        results,
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([len(operands), 0]),
        op_bundle_sizes=ir.DenseI32ArrayAttr.get([]),
        **named,
    )


def defined_functions(module: ir.Operation) -> list[ir.Operation]:
    """The `func.func`s that have a body."""
    children = operations(body(module))
    return [each for each in children if each.name == "func.func" and len(each.regions[0].blocks)]


def is_public(function: ir.Operation) -> bool:
    return lookup(function, "sym_visibility", str) in (None, "public")


def status_pointer(operation: ir.Operation) -> ir.Value | None:
    """Where the function around `operation` records a failure."""
    holder = next((each for each in ancestors(operation) if TAKES_STATUS in each.attributes), None)
    return None if holder is None else list(body(holder).arguments)[-1]


class Symbols:
    """Adds symbols to a module: fresh names, read-only data, and the runtime's functions."""

    def __init__(self, within: ir.Operation) -> None:
        module = next(x for x in (within, *ancestors(within)) if x.name == "builtin.module")
        self._block, self._table = body(module), ir.SymbolTable(module)
        self._claimed: set[str] = set()

    def claim(self, name: str) -> bool:
        """Take `name`, unless it is taken."""
        free = name not in self._table and name not in self._claimed
        self._claimed.add(name)
        return free

    def fresh(self, stem: str) -> str:
        name, count = stem, 0
        while not self.claim(name):
            count += 1
            name = f"{stem}.{count}"
        return name

    def data(self, name: str, size: int, linkage: str, **attributes: object) -> None:
        with ir.InsertionPoint.at_block_begin(self._block):
            emit.operation(
                "llvm.mlir.global",
                (),
                (),
                1,
                sym_name=name,
                global_type=ir.Type.parse(f"!llvm.array<{size} x i8>"),
                linkage=ir.Attribute.parse(f"#llvm.linkage<{linkage}>"),
                constant=ir.UnitAttr.get(),
                **attributes,
            )

    def text(self, text: str) -> ir.Value:
        """A C string."""
        name, data = self.fresh("milliner.text"), text.encode() + b"\0"
        self.data(name, len(data), "private", value=ir.StringAttr.get(data))
        return address_of(name)

    def call_runtime(
        self, name: str, operands: Sequence[ir.Value], result: ir.Type | None = None
    ) -> ir.Operation:
        """Call `milliner_<name>`, which is written in C under `package/runtime`."""
        return self.call_c(f"milliner_{name}", operands, result)

    def call_c(
        self, name: str, operands: Sequence[ir.Value], result: ir.Type | None = None
    ) -> ir.Operation:
        results = [] if result is None else [result]
        if self.claim(name):
            signature = ir.FunctionType.get([operand.type for operand in operands], results)
            with ir.InsertionPoint.at_block_begin(self._block):
                emit.operation(
                    "func.func",
                    regions=1,
                    sym_name=name,
                    function_type=signature,
                    sym_visibility="private",
                )
        return emit.call(name, operands, results)
