"""What `es` cannot say moves to a function on buffers, which the graph calls as a kernel."""

from collections.abc import Sequence
from itertools import count

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.attributes import encode
from milliner.dialects.errors import UnsupportedError
from milliner.dialects.es import ops
from milliner.dialects.es.tensor import Tensor
from milliner.dialects.es.types import tensor_type
from milliner.dialects.navigate import body, defined_within, defining_op, descendants, enclosing
from milliner.dialects.size import Dim
from milliner.lowering.upstream.elements import dtype_in
from milliner.lowering.upstream.functions import BUFFERS, IN_GRAPH, LEVEL, is_tensor
from milliner.lowering.upstream.tensors.conversion import Source, conversion
from milliner.lowering.upstream.tensors.tensor_ops import kept_sizes, padding_of, shape_from

_TAKEN = (
    *("linalg.", "tensor.", "bufferization.", "scf.", "affine.", "vector."),
    *("arith.", "math.", "index."),
)
_NO_SHAPE = "the shape of a {} does not follow from its operands: give it fixed sizes"


def _may_be_outlined(operation: ir.Operation) -> bool:
    """A vector is no tensor, so what makes one goes along with each op that reads it."""
    is_taken = operation.name.startswith(_TAKEN) and operation.name != "arith.constant"
    types = operation.results.types
    return is_taken and len(types) > 0 and not any(map(_stays_inside, types))


def _stays_inside(found: ir.Type) -> bool:
    if isinstance(found, ir.IntegerType):
        return found.width not in (1, 8, 16, 32, 64)
    return isinstance(found, ir.VectorType | ir.ComplexType)


@conversion(_may_be_outlined)
def outline_kernel(op: Source) -> list[Tensor]:
    """Any other op becomes a kernel of its own."""
    members, captured = _closure(op.operation)
    inputs = [op[each] for each in captured]
    results = list(op.operation.results)
    types = [tensor_type(_shape(op, each), dtype_in(each.type)) for each in results]
    name = _define(op.operation, members, captured, [*(x.ir_value.type for x in inputs), *types])
    call = ops.Custom(
        [each.ir_value for each in inputs],
        f"REG_OP({name}).DYNAMIC_INPUT(x, TensorType::ALL())"
        f".DYNAMIC_OUTPUT(y, TensorType::ALL()).OP_END_FACTORY_REG({name})",
        ir.DictAttr.get({}),
        ir.TupleType.get_tuple(types),
        counts=[len(inputs), len(types)],
        kernel=name,
    )
    return [op.tensor(ops.Output(call.y, number).y) for number in range(len(types))]


def _closure(root: ir.Operation) -> tuple[list[ir.Operation], list[ir.Value]]:
    """The ops to copy, each after those that it reads, and the values that they take."""
    members, captured = dict[ir.Operation, None](), dict[ir.Value, None]()

    def visit(member: ir.Operation) -> None:
        for value in (x for each in descendants(member) for x in each.operands):
            source = defining_op(value)
            if defined_within(value, member) or (source is not None and source in members):
                continue
            if source is not None and (
                source.name in ("arith.constant", "ub.poison")
                or any(map(_stays_inside, source.results.types))
            ):
                visit(source)
            else:
                captured[value] = None
        members[member] = None

    visit(root)
    return [*members], [*captured]


def _shape(op: Source, result: ir.Value) -> Sequence[Dim]:
    found, operation = result.type, op.operation
    if isinstance(found, ir.UnrankedTensorType):
        raise UnsupportedError(f"the rank of a {found} is not known: give it one")
    if not is_tensor(found) or found.has_static_shape:
        return getattr(found, "shape", ())
    match operation.name:
        case "tensor.generate":
            return shape_from(op, found, operation.operands)
        case "tensor.extract_slice":
            return kept_sizes(op, op.mixed("static_sizes", op.segments()[2], op.length))
        case "tensor.pad":
            return [sum(sizes) for sizes in zip(op[0].shape, *padding_of(op), strict=True)]
    like = _destination(operation, result.result_number)
    if like is None or like.type != found:
        raise UnsupportedError(_NO_SHAPE.format(found))
    return op[like].shape


def _destination(operation: ir.Operation, number: int) -> ir.Value | None:
    """The operand of which a result is an updated copy."""
    operands, results = list(operation.operands), len(operation.results)
    if operation.name in ("tensor.insert", "tensor.insert_slice", "vector.transfer_write"):
        return operands[1]
    if operation.name.startswith(("linalg.", "scf.for", "scf.while", "affine.for")):
        return operands[number - results] if len(operands) >= results else None
    if operation.name == "scf.if":  # The kernel checks that the other branch agrees.
        for value in (x.blocks[0].operations[-1].operands[number] for x in operation.regions):
            while value is not None and defined_within(value, operation):
                value = _destination(value.owner.operation, value.result_number)
            if value is not None:
                return value
        return None
    wanted = operation.results[number].type
    return next((each for each in operands if each.type == wanted), None)


def _define(
    root: ir.Operation,
    members: Sequence[ir.Operation],
    captured: Sequence[ir.Value],
    types: Sequence[ir.Type],
) -> str:
    graph = enclosing(root, "func.func")
    assert graph
    symbols, stem = ir.SymbolTable(graph.parent), root.name.replace(".", "_")
    name = next(f"{stem}_{n}" for n in count() if f"{stem}_{n}" not in symbols)
    olds = [*captured, *root.results]
    plain = [
        ir.RankedTensorType.get(x.shape, _element(old.type))
        for x, old in zip(types, olds, strict=True)
    ]
    with ir.InsertionPoint(graph):
        function = emit.function(name, [*map(_buffer_type, plain)], public=False)
    function.attributes[LEVEL], function.attributes[IN_GRAPH] = encode(BUFFERS), ir.UnitAttr.get()
    buffers, unit = list(body(function).arguments), ir.UnitAttr.get()
    with ir.InsertionPoint(body(function)):
        copies = {
            old: _as(emit.value("bufferization.to_tensor", tensor, buffer, restrict=unit), old.type)
            for old, tensor, buffer in zip(captured, plain, buffers, strict=False)
        }
        for member in members:
            emit.clone(member, copies)
        for old, tensor, buffer in list(zip(olds, plain, buffers, strict=True))[len(captured) :]:
            operands = [_as(copies[old], tensor), buffer]
            emit.operation("bufferization.materialize_in_destination", operands, writable=unit)
        emit.operation("func.return")
    return name


def _element(found: ir.Type) -> ir.Type:
    return found.element_type if is_tensor(found) else found


def _buffer_type(tensor: ir.Type) -> ir.Type:
    return ir.MemRefType.get(tensor.shape, tensor.element_type)


def _as(value: ir.Value, wanted: ir.Type) -> ir.Value:
    if value.type == wanted:
        return value
    if not is_tensor(value.type):
        return emit.value("tensor.from_elements", wanted, value)
    return emit.value("tensor.cast" if is_tensor(wanted) else "tensor.extract", wanted, value)
