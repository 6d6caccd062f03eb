"""Groups a graph's ops into kernels, each an `scf.execute_region` with one result.

Each anchor first takes the elementwise ops that follow it. Then each remaining op joins the one
group that reads it, unless it would be computed more than once there. Views join every reader, and
so does an op that is cheaper to compute again than to store.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from mlir import ir

from milliner.dialects import emit
from milliner.dialects.analysis.facts import Facts
from milliner.dialects.errors import InputError
from milliner.dialects.es import ops
from milliner.dialects.es.inference import lacks_shapes
from milliner.dialects.es.liveness import erase_dead_ops
from milliner.dialects.es.values import (
    constant_value,
    is_narrow_constant,
    rank_of,
    shape_of,
    tensor_op,
)
from milliner.dialects.kit import PACK, view
from milliner.dialects.navigate import (
    blocks,
    defining_op,
    functions_in,
    operations,
    users,
)
from milliner.dialects.nest import marks
from milliner.dialects.program import blaming
from milliner.lowering.framework.graphs import GROUP
from milliner.lowering.framework.passes import module_pass
from milliner.lowering.framework.scope import is_private
from milliner.lowering.fusion.recompute import worth_recomputing
from milliner.lowering.kernels.addressing import any_point, size_of, through_views, typical_size
from milliner.lowering.kernels.anchor import Vectors, unless_broadcast
from milliner.lowering.kernels.bufferize_scf import is_on_tensors
from milliner.lowering.kernels.catalogue import kind_of, vectors_of
from milliner.lowering.kernels.channels import ends_channels_last

_MAX_GROUP = 48  # Bounds a kernel's code, and the recursion that builds it.
_MAX_VIEWS = 8
_MAX_READS = 4
_QUANTIZING = ops.Quantize.NAME, ops.Dequantize.NAME


@module_pass("es-fuse")
def fuse(module: ir.Operation) -> None:
    """Fuse elementwise ops and views into the kernels that make or read their values."""
    for function in functions_in(module):
        if not any(map(_returns_tensors, blocks(function))):
            continue
        erase_dead_ops(function)
        if lacks_shapes(function):
            with blaming(function):
                raise InputError("its shapes are not all known: run es-infer-shapes first")
        for block in list(_graph_blocks(function)):
            _copy_shared_outputs(block)
            grouping = _Grouping(block)
            if marks.PLAIN in function.attributes:
                grouping.separate()
            else:
                grouping.fuse()
            grouping.build()
            erase_dead_ops(block.owner)


def _graph_blocks(holder: ir.Operation) -> Iterator[ir.Block]:
    """The blocks of a graph and of its branches and loops, each before those within it."""
    for block in blocks(holder):
        yield block
        for inner in filter(is_on_tensors, operations(block)):
            yield from _graph_blocks(inner)


def _returns_tensors(block: ir.Block) -> bool:
    return any(isinstance(each.type, ir.RankedTensorType) for each in block.operations[-1].operands)


def _copy_shared_outputs(block: ir.Block) -> None:
    """Each output needs a kernel of its own to fill it, even an input, a constant or a repeat.

    So does the next state of a loop, if it is a part of the last that is about to be overwritten.
    """
    terminator, seen = operations(block)[-1], set()
    if block.owner.name == "scf.if" or terminator.name == "scf.condition":
        return
    for number, value in enumerate(terminator.operands):
        if block.owner.name == "scf.while" and value == block.arguments[number]:
            continue
        if isinstance(value.type, ir.RankedTensorType) and (
            value in seen or defining_op(value) is None or defining_op(value, ops.Constant.NAME)
        ):
            with ir.InsertionPoint(terminator), terminator.location:
                terminator.operands[number] = ops.Reshape(value, shape_of(value)).y
        seen.add(value)


class _Grouping:
    """`root_of` names each op's group by its last op. Views that are in none go with any reader."""

    def __init__(self, block: ir.Block) -> None:
        self.position = {operation: n for n, operation in enumerate(operations(block))}
        self.ops = {
            operation: op
            for operation in self.position
            if isinstance(op := view(operation), ops.TensorOp) and _joins_groups(op)
        }
        self.is_quantized = any(isinstance(op, ops.Quantize) for op in self.ops.values())
        self.root_of: dict[ir.Operation, ir.Operation] = {}

    def separate(self) -> None:
        self.root_of = {operation: operation for operation in self.ops}

    def fuse(self) -> None:
        for operation, op in self.ops.items():
            if kind_of(op) and operation not in self.root_of:
                chain = self._storing_vectors(op, self._epilogues(op))
                self.root_of.update(dict.fromkeys(chain, chain[-1]))
            elif isinstance(op, ops.View) and operation not in self.root_of and self._is_stored(op):
                self.root_of[operation] = operation
        sizes, copied = Counter(self.root_of.values()), set[ir.Operation]()
        for operation, op in reversed(self.ops.items()):
            if not (operation in self.root_of or operation in copied or self._joins_readers(op)):
                root = self._sole_reader(op)
                if root is None and (cone := self._recomputed(op, sizes)):
                    copied.update(member.operation for member in cone)
                    continue
                root = root if root and sizes[root] < _MAX_GROUP else operation
                self.root_of[operation] = root
                sizes[root] += 1

    def build(self) -> None:
        def in_order(operation: ir.Operation) -> int:
            return self.position.get(operation, -1)  # A literal may come from an outer block.

        # An operation's hash covers its operands, so all look-ups come before any change.
        roots = sorted(set(self.root_of.values()), key=in_order)
        for members in [sorted(self._members(root), key=in_order) for root in roots]:
            _enclose(members)

    def _storing_vectors(
        self, anchor: ops.TensorOp, chains: Iterable[list[ir.Operation]]
    ) -> list[ir.Operation]:
        """The longest chain. Vectors across channels need an image, or else the channels last."""

        def is_fit(chain: list[ir.Operation]) -> bool:
            following = [self.ops[each] for each in chain[1:]]
            is_moved = any(
                isinstance(op, ops.View) or rank_of(op.y) != rank_of(anchor.y) for op in following
            )
            is_image = vectors_of(anchor) is Vectors.CHANNELS
            return not (is_image and is_moved) or ends_channels_last(anchor.y, following)

        return next(filter(is_fit, reversed(list(chains))))

    def _epilogues(self, anchor: ops.TensorOp) -> Iterator[list[ir.Operation]]:
        """The runs of ops from `anchor` on, of which only the last is needed outside."""
        chain, closed = [anchor.operation], 1
        yield list(chain)
        waiting = set(users(anchor.y))
        while waiting and len(chain) < _MAX_GROUP:
            following = min(waiting, key=lambda user: self.position.get(user, -1))
            waiting.remove(following)
            op = None if following in self.root_of else self.ops.get(following)
            alone = closed == len(chain) and not waiting
            if (
                isinstance(op, ops.Pad)
                and alone
                and size_of(anchor.y) != 0
                and not isinstance(anchor, ops.Pad)
            ):
                yield [*chain, following]
            if op is None or not _may_follow(op, anchor, alone):
                break
            chain.append(following)
            if not waiting:
                closed = len(chain)
                yield list(chain)
            waiting.update(users(op.y))

    def _joins_readers(self, op: ops.TensorOp) -> bool:
        """Views do, and narrow weights, which are widened where they are read."""
        is_read_by_kernels = all(user in self.ops for user in users(op.y))
        return isinstance(op, ops.View) or (
            is_read_by_kernels and (isinstance(op, ops.Widen) or is_narrow_constant(op.y))
        )

    def _is_stored(self, op: ops.View) -> bool:
        """Whether a view gets a buffer: as an output, or to spare a product's inner loop."""
        widened = [each for user in users(op.y) if (each := ops.Widen.match(user))]
        readers = [self.ops.get(user) for each in (op, *widened) for user in users(each.y)]
        depth, source = 0, op
        while (
            isinstance(inner := tensor_op(source.x), ops.View)
            and inner.operation not in self.root_of
        ):
            depth, source = depth + 1, inner
        if None in readers or depth >= _MAX_VIEWS:
            return True
        if not any(kind and kind.needs_strides for kind in map(kind_of, readers)):
            return False
        point, in_range = any_point(shape_of(op.y))
        base, address = through_views(op.y, point, until=source.x)
        steps = map(Facts(in_range).simplify(address).step, range(len(point))[-2:])
        is_strided = None not in list(steps)
        return not (is_strided or defining_op(base, ops.Constant.NAME) or is_narrow_constant(base))

    def _sole_reader(self, op: ops.TensorOp) -> ir.Operation | None:
        """The group that could compute each element of `op` where it needs it, and only once."""
        readers = list(self._readers(op.y))
        if not all(readers):
            return None
        roots = {self.root_of[reader] for reader in readers}
        through_view = any(user not in readers for user in users(op.y))
        return roots.pop() if len(roots) == 1 and not (through_view and len(readers) > 1) else None

    def _recomputed(self, op: ops.TensorOp, sizes: Counter[ir.Operation]) -> list[ops.TensorOp]:
        """The ops that each reader of `op` is to compute for itself. They count in `sizes`."""
        reads = list(islice(self._reads(op.y, 1), _MAX_READS + 1))
        roots = [root for root, _ in reads if root is not None]
        if len(roots) < len(reads) or len(reads) > _MAX_READS:
            return []
        cone = worth_recomputing(op, [repeats for _, repeats in reads], self.root_of)
        if any(sizes[root] + len(cone) * len(roots) > _MAX_GROUP for root in roots):
            return []
        sizes.update(roots * len(cone))
        return cone

    def _reads(self, value: ir.Value, times: float) -> Iterator[tuple[ir.Operation | None, float]]:
        """Each group that reads `value`, and how often each element; None if it needs a buffer."""
        for user in dict.fromkeys(users(value)):
            op = self.ops.get(user)
            if op is None or not (_reads_once(op, value) or isinstance(op, ops.Elementwise)):
                yield None, times
                continue
            repeats = typical_size(op.y) / max(typical_size(value), 1)
            repeats = times * (repeats if isinstance(op, ops.Elementwise | ops.View) else 1)
            if user in self.root_of:
                yield self.root_of[user], repeats
            else:
                yield from self._reads(op.y, repeats)

    def _readers(self, value: ir.Value) -> Iterator[ir.Operation | None]:
        """The ops that read `value` through any views; None for one that reads it many times."""
        for user in users(value):
            op = self.ops.get(user)
            if op is None or not _reads_once(op, value):
                yield None
            elif user in self.root_of:
                yield user
            else:
                yield from self._readers(op.y)

    def _is_literal(self, source: ir.Operation, user: ir.Operation) -> bool:
        """A layer's own scales and zero points are data, so that layers still share kernels."""
        if source.name != ops.Constant.NAME or size_of(source.result) != 1:
            return False
        is_scale = user.name in _QUANTIZING or (
            user.name == ops.Mul.NAME and is_private(source.result)
        )
        return not (self.is_quantized and is_scale) or constant_value(source.result) in (0, 1)

    def _members(self, root: ir.Operation) -> set[ir.Operation]:
        members, pending = set(), [root]
        while pending:
            members.add(operation := pending.pop())
            for source in filter(None, map(defining_op, operation.operands)):
                is_literal = self._is_literal(source, operation)
                is_ours = source in self.ops and self.root_of.get(source, root) == root
                if source not in members and (is_ours or is_literal or source.name == PACK):
                    pending.append(source)
        return members


def _joins_groups(op: ops.TensorOp) -> bool:
    if isinstance(op, ops.Custom):
        return bool(op.fuses)
    return not isinstance(op, ops.Constant | ops.RandomState)


def _enclose(members: Sequence[ir.Operation]) -> None:
    """Copy `members` into a group, which takes the place of the last and the name of the anchor."""
    root = members[-1]
    named = next((member for member in members if kind_of(tensor_op(member.result))), root)
    with ir.InsertionPoint(root), named.location:
        group = emit.operation(GROUP, (), [root.result.type], 1, no_inline=ir.UnitAttr.get())
        with ir.InsertionPoint(group.regions[0].blocks.append()):
            copies: dict[ir.Value, ir.Value] = {}
            for member in members:
                emit.clone(member, copies)
            emit.operation("scf.yield", [copies[root.result]])
    root.result.replace_all_uses_with(group.result)


def _may_follow(op: ops.TensorOp, anchor: ops.TensorOp, alone: bool) -> bool:
    """Whether an anchor can apply `op` as it stores, and still store whole vectors."""
    if kind_of(op) or isinstance(op, ops.Widen) or size_of(op.y) != size_of(anchor.y):
        return False
    if isinstance(op, ops.Transpose):
        keeps_last = tuple(op.perm[-1:]) == (rank_of(op.y) - 1,)
        return alone and (keeps_last or vectors_of(anchor) is Vectors.CHANNELS)
    return isinstance(op, ops.Elementwise) or (alone and isinstance(op, ops.Reshape))


def _reads_once(op: ops.TensorOp, operand: ir.Value) -> bool:
    if kind := kind_of(op):
        return kind.reads_once(op, operand)
    return not isinstance(op, ops.Gather) and unless_broadcast(op, operand)
