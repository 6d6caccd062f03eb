"""Random ONNX models of one node.

`onnx.defs` gives the operator's version, its element types, and which attributes, inputs and
outputs it may have. A recipe adds what a schema cannot say: shapes and values that fit together.
"""

import math
import re
from functools import cache

import numpy as np
import onnx
from onnx import helper
from onnx.defs import OpSchema

from milliner.onnx.narrow import NARROW_TYPES, kind_of
from milliner.onnx.operators import CONVERTERS

OLDEST = 7  # ONNX Runtime goes back no further.
DTYPES = {"float": "float32", "double": "float64", "float16": "float16", "bool": "bool"}
DTYPES |= {f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
NARROW = {name: kind.numpy.name for name, kind in NARROW_TYPES.items()}
WITH_NARROW = "BitCast", "Cast", "CastLike", "DequantizeLinear", "QuantizeLinear"
REQUIRED, OPTIONAL, VARIADIC = (
    getattr(OpSchema.FormalParameterOption, name) for name in ("Single", "Optional", "Variadic")
)
AUTO_PADS = "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"
RESIZES = "Resize", "Upsample"
RECIPES = {}


@cache
def schemas():
    """Each version of each operator that has a recipe, and the opsets in which it holds."""
    found = {}
    for name in sorted(RECIPES.keys() | CONVERTERS.keys()):
        if re.search("^Optional|^Sequence|(To|From)Sequence", name):  # One node cannot try these.
            continue
        versions = {}
        for opset in range(OLDEST, onnx.defs.onnx_opset_version() + 1):
            if (
                onnx.defs.has(name, opset)
                and not (x := onnx.defs.get_schema(name, opset)).deprecated
            ):
                versions.setdefault(x.since_version, (x, []))[1].append(opset)
        if versions:
            found[name] = list(versions.values())
    return found


class RandomNode:
    def __init__(self, seed, only=""):
        self.rng = np.random.default_rng([seed, 2])
        names = [name for name in schemas() if re.search(only, name)]
        # An operator with more to choose from is drawn more often.
        weights = np.array([2 + len(schemas()[name][-1][0].attributes) for name in names])
        self.op = str(self.rng.choice(names, p=weights / weights.sum()))
        self.schema, opsets = self.pick(*schemas()[self.op])
        self.version, self.opset = (
            self.schema.since_version,
            self.pick(opsets[0], self.pick(*opsets)),
        )
        self.formals = {each.name: each for each in self.schema.inputs}
        self.types = {x.type_param_str: self._dtype(x) for x in self.schema.type_constraints}
        self.attributes, self.arrays, self.decided, self.output_count = {}, {}, set(), None
        RECIPES.get(self.op, elementwise)(self)
        for name, each in sorted(self.schema.attributes.items()):
            if name not in self.decided and each.type.name in ("INT", "FLOAT"):
                self.maybe(
                    name, self.pick(0, 1) if each.type.name == "INT" else self.pick(0.25, 1.5)
                )
        self.model, self.inputs = self._model()

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability=0.5):
        return self.rng.random() < probability

    def between(self, low, high, count=None):
        return self.rng.integers(low, np.add(high, 1), count).tolist()

    def shape(self, least=0, most=4, *, empty=0.0):
        sizes = self.between(1, 5, self.between(least, most))
        return [0 if self.chance(empty) else size for size in sizes]

    def narrowed(self, shape):
        """A shape that broadcasts to `shape`."""
        return [self.pick(1, size, size) for size in shape[self.between(0, len(shape)) :]]

    def signed(self, axis, rank, since=11):
        return axis - rank if self.opset >= since and self.chance() else axis

    def axis(self, rank):
        return self.signed(self.between(0, rank - 1), rank)

    def axes(self, rank, least=1):
        chosen = self.rng.permutation(rank)[: self.between(min(least, rank), rank)]
        return [self.signed(int(axis), rank) for axis in chosen]

    def dtype(self, name):
        kind = self.formals[name].type_str
        return np.dtype(self.types.get(kind) or DTYPES[kind[7:-1]])

    def values(self, shape, dtype):
        """Floats are often quarters, so that there are ties and zeros."""
        if kind_of(np.zeros(0, dtype)):
            every = np.arange(2 ** width(dtype), dtype=np.uint8).view(dtype)
            return np.asarray(self.rng.choice(every[abs(every.astype(float)) < 100], shape), dtype)
        if dtype.kind != "f":
            low, high = {"b": (0, 2), "u": (0, 6), "i": (-5, 6)}[dtype.kind]
            return np.asarray(self.rng.integers(low, high, shape), dtype)
        drawn = self.rng.standard_normal(shape)
        return np.asarray(np.round(drawn * 4) / 4 if self.chance(0.3) else drawn, dtype)

    def give(self, name, value):
        """Set `name`, which is an attribute in some versions and an input in others."""
        self.decided.add(name)
        if name in self.formals:
            self.arrays[name] = [np.asarray(value).astype(self.dtype(name))]
        else:
            self.attributes[name] = value
        return value

    def maybe(self, name, value, default=None):
        """As `give`, unless this version lacks `name`, or chance leaves it out where it may."""
        self.decided.add(name)
        if name in self.formals:
            needed = self.formals[name].option == REQUIRED
        elif name in self.schema.attributes:
            needed = self.schema.attributes[name].required
        else:
            return default
        return self.give(name, value) if needed or self.chance(0.6) else default

    def tensor(self, position, shape, change=lambda x: x):
        if position < len(self.formals):
            name = list(self.formals)[position]
            self.maybe(name, change(self.values(shape, self.dtype(name))))

    def several(self, shapes):
        name = list(self.formals)[-1]
        self.arrays[name] = [self.values(shape, self.dtype(name)) for shape in shapes]

    def opened(self):
        """The model with some axes left open. Equal ones may share a name."""
        model = onnx.ModelProto.FromString(self.model.SerializeToString())
        shares = self.chance()
        for each in model.graph.input:
            array = self.inputs[each.name]
            is_list = array.ndim == 1 and (array.dtype.kind == "i" or self.op in RESIZES)
            for dim in each.type.tensor_type.shape.dim:
                if self.chance(0.05 if is_list else 0.6):
                    dim.dim_param = f"n{dim.dim_value}" if shares else "?"
        return model

    def _dtype(self, constraint):
        known = DTYPES | NARROW if self.op in WITH_NARROW else DTYPES
        allowed = sorted(known[x[7:-1]] for x in constraint.allowed_type_strs if x[7:-1] in known)
        return "float32" if "float32" in allowed and self.chance(0.6) else self.pick(*allowed)

    def _model(self):
        names, arrays = [], {}
        for formal in self.formals:
            for array in self.arrays.get(formal, [None]):
                names.append("" if array is None else f"x{len(names)}")
                arrays |= {} if array is None else {names[-1]: array}
        outputs = [
            f"y{at}" if each.option != OPTIONAL or not at or self.chance() else ""
            for at, each in enumerate(self.schema.outputs)
        ]
        if self.output_count:
            outputs = [f"y{at}" for at in range(self.output_count)]
        for listed, least in (names, self.schema.min_input), (outputs, 1):
            while len(listed) > least and not listed[-1] and self.chance(0.9):
                listed.pop()
        node = helper.make_node(self.op, names, outputs)
        for name, value in self.attributes.items():
            kind = self.schema.attributes[name].type.value
            node.attribute.append(helper.make_attribute(name, value, attr_type=kind))
        inputs = {name: array for name, array in arrays.items() if self.chance(0.7)}
        graph = helper.make_graph(
            [node],
            self.op,
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
                )
                for name, x in inputs.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in outputs if name],
            [
                onnx.numpy_helper.from_array(x, name)
                for name, x in arrays.items()
                if name not in inputs
            ],
        )
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10), inputs


def width(dtype):
    kind = kind_of(np.zeros(0, dtype))
    return kind.bits if kind else 8 * np.dtype(dtype).itemsize


def recipe(names):
    def declare(function):
        RECIPES.update(dict.fromkeys(names.split(), function))
        return function

    return declare


@recipe("Swish")
def elementwise(n):
    shape = n.shape(empty=0.03)
    if n.schema.inputs[0].option == VARIADIC:
        others = [n.narrowed(shape) if n.version >= 8 else shape for _ in range(n.between(0, 2))]
        return n.several([shape, *others])
    n.tensor(0, shape)
    for position in range(1, len(n.formals)):
        n.tensor(position, n.narrowed(shape))
    n.maybe("approximate", n.pick("none", "tanh"))
    return None


@recipe("Div Mod Pow BitShift")
def with_a_positive_operand(n):
    n.tensor(0, shape := n.shape())
    divides = n.op in ("Div", "Mod")
    n.tensor(1, n.narrowed(shape), (lambda x: np.where(x == 0, 2, x)) if divides else abs)
    n.maybe("direction", n.pick("LEFT", "RIGHT"))
    if n.op == "Mod" and n.dtype("A").kind == "f" and n.version < 28:
        n.give("fmod", 1)
    if n.op == "Pow" and n.dtype("X").kind != "f":
        n.tensor(0, shape, abs)


@recipe("Cast CastLike EyeLike")
def conversion(n):
    n.tensor(0, n.shape(2, 2), lambda x: x if kind_of(x) and "int" in x.dtype.name else abs(x))
    n.maybe("round_mode", n.pick("up", "down", "nearest"))
    n.tensor(1, n.shape())
    code = helper.np_dtype_to_tensor_dtype(np.dtype(n.types["T2"]))
    n.maybe("to", code)
    n.maybe("dtype", code)
    n.maybe("k", n.between(-3, 3))


@recipe("BitCast")
def reinterpretation(n):
    n.tensor(0, n.shape())
    own = n.dtype("input")
    others = [x for x in (DTYPES | NARROW).values() if width(x) == width(own) and x != "bool"]
    others = [x for x in others if "float6" not in x]
    n.give("to", helper.np_dtype_to_tensor_dtype(np.dtype(n.pick(*others))))


def codes(n, name, shape):
    """Integers come from the whole range, as sums of small ones hide saturation."""
    if (dtype := n.dtype(name)).kind in "iu" and dtype.itemsize < 4:
        limits = np.iinfo(dtype)
        return n.maybe(name, n.rng.integers(limits.min, limits.max + 1, shape))
    is_offset = "zero_point" in name and "int" not in dtype.name.removesuffix("int32")
    return n.maybe(name, np.zeros(shape) if is_offset else n.values(shape, dtype))


def scales(n, name, shape, size=1):
    """Powers of two make ties, and let no rounding tip a code over."""
    dtype = n.dtype(name)
    drawn = size * 2.0 ** n.rng.integers(0 if dtype.kind == "i" else -3, 2, shape)
    n.give(name, drawn)


@recipe("QuantizeLinear DequantizeLinear")
def linear_quantization(n):
    x, scale, zero_point = n.formals
    shape, spread = [n.between(1, 9) for _ in range(n.between(1, 3))], []
    codes(n, x, shape)
    n.decided |= {"axis", "block_size", "precision", "output_dtype"}
    if n.version >= 13 and n.chance(0.7):
        axis = n.give("axis", n.axis(len(shape)))
        spread = [shape[axis]]
        if n.version >= 21 and n.chance():
            spread = list(shape)
            spread[axis] = -(-shape[axis] // n.give("block_size", n.between(2, 5)))
    scales(n, scale, spread)
    codes(n, zero_point, spread)
    output = np.dtype(n.types.get(n.schema.outputs[0].type_str, "float32"))
    if "output_dtype" in n.schema.attributes and (n.chance() or "e8m0" in n.dtype(scale).name):
        n.give("output_dtype", helper.np_dtype_to_tensor_dtype(output))


@recipe("DynamicQuantizeLinear")
def dynamic_quantization(n):
    n.tensor(0, n.shape(), n.pick(lambda x: x, abs, lambda x: -abs(x), np.zeros_like))


@recipe("MatMulInteger QLinearMatMul")
def integer_product(n):
    (rows, depth, columns), batch = n.between(1, 9, 3), n.shape(0, 2)
    spreads = {"a": n.pick([], [1], [*batch, rows, 1]), "b": n.pick([], [], [columns])}
    for name, shape in {"a": [*batch, rows, depth], "b": [depth, columns]}.items():
        codes(n, name if name in n.formals else name.upper(), shape)
        codes(n, f"{name}_zero_point", spreads[name])
        if n.op == "QLinearMatMul":
            scales(n, f"{name}_scale", spreads[name])
    if n.op == "QLinearMatMul":
        scales(n, "y_scale", [], 128)
        codes(n, "y_zero_point", [])


@recipe("ConvInteger QLinearConv")
def integer_convolution(n):
    sizes, kernel, _ = window(n)
    group, given, made = n.maybe("group", n.between(1, 3), 1), *n.between(1, 3, 2)
    codes(n, "x", [n.between(1, 2), group * given, *sizes])
    codes(n, "w", [group * made, given, *kernel])
    spreads = {"x": [], "w": n.pick([], [group * made]), "y": []}
    for name, spread in spreads.items():
        if f"{name}_zero_point" in n.formals:
            codes(n, f"{name}_zero_point", spread)
        if n.op == "QLinearConv":
            scales(n, f"{name}_scale", spread, 128 if name == "y" else 1)
    n.maybe("B", n.between(-5000, 5000, group * made))


@recipe("Clip Dropout Trilu")
def with_scalars(n):
    n.tensor(0, n.shape(2))
    for name in "min", "max":
        n.maybe(name, float(n.between(0, 3)))
    n.maybe("ratio", 0.5)
    n.maybe("training_mode", False)
    n.maybe("k", n.between(-6, 6))


@recipe("ArgMax ArgMin Softmax LogSoftmax Hardmax LpNormalization Flatten CumSum CumProd TopK")
def along_an_axis(n):
    n.tensor(0, shape := n.shape(2))
    axis = n.maybe("axis", n.axis(len(shape) + (n.op == "Flatten" and n.opset < 11)), -1)
    n.maybe("p", n.pick(1, 2))
    if n.op == "TopK":
        n.maybe("k", k := n.between(1, shape[axis]))
        n.maybe("K", [n.pick(0, k, k, k)])
        n.decided.add("sorted")


@recipe(" ".join(name for name in CONVERTERS if name.startswith("Reduce")))
def reduction(n):
    empty = 0.05 * (n.version >= 18 and n.op != "ReduceMean" and n.dtype("data").kind == "f")
    change = (lambda x: abs(x) + 1) if "Log" in n.op else (lambda x: x)
    n.tensor(0, shape := n.shape(0, 2 if n.op == "ReduceProd" else 4, empty=empty), change)
    if (axes := n.axes(len(shape), 0)) or "axes" in n.formals:
        n.maybe("axes", axes)


@recipe("GlobalAveragePool GlobalMaxPool GlobalLpPool LRN MeanVarianceNormalization")
def image(n):
    n.tensor(0, n.shape(3, 5) if "Global" in n.op else n.between(2, 4, 4))
    n.maybe("p", n.between(1, 3))
    n.maybe("size", n.between(1, 5))
    n.maybe("axes", n.axes(4))


def window(n):
    """Returns the image's sizes, the kernel and the strides."""
    rank = n.pick(1, 2, 2, 3)
    kernel, ones = n.between(1, 3, rank), [1] * rank
    n.maybe("kernel_shape", kernel)
    strides = n.maybe("strides", n.between(1, 4, rank), ones)
    dilations = n.maybe("dilations", n.between(1, 2, rank), ones)
    if n.maybe("auto_pad", n.pick(*AUTO_PADS), "NOTSET") == "NOTSET":
        n.maybe("pads", n.between(0, np.array(kernel * 2) - 1))
    sizes = [(k - 1) * d + n.between(1, 5) for k, d in zip(kernel, dilations, strict=True)]
    return sizes, kernel, strides


@recipe("Conv ConvTranspose")
def convolution(n):
    sizes, kernel, strides = window(n)
    group, given, made = n.maybe("group", n.between(1, 3), 1), *n.between(1, 3, 2)
    n.tensor(0, [n.between(1, 2), group * given, *sizes])
    n.tensor(1, [*([group * made, given] if n.op == "Conv" else [group * given, made]), *kernel])
    n.tensor(2, [group * made])
    n.maybe("output_padding", n.between(0, np.array(strides) - 1))
    if n.chance(0.4):
        n.maybe("output_shape", (np.multiply(sizes, strides) + n.between(0, 1)).tolist())


@recipe("MaxPool AveragePool LpPool")
def pool(n):
    n.tensor(0, [*n.between(1, 3, 2), *window(n)[0]])
    n.maybe("p", n.between(1, 3))


@recipe("MaxUnpool")
def unpool(n):
    shape, kernel = [*n.between(1, 2, 2), *n.between(1, 3, 2)], n.between(2, 3, 2)
    n.give("kernel_shape", n.give("strides", kernel))
    full = np.multiply(shape, [1, 1, *kernel])
    n.tensor(0, shape)
    n.give("I", n.rng.permutation(full.prod())[: math.prod(shape)].reshape(shape))
    n.maybe("output_shape", full + np.array([0, 0, *n.between(0, 1, 2)]))


@recipe("Resize Upsample")
def resize(n):
    shape = [*n.between(1, 2, 2), *n.between(1, 7, 2)]
    n.tensor(0, shape)
    mode = n.maybe("mode", n.pick("nearest", "linear", *["cubic"] * (n.version >= 11)), "nearest")
    ways = n.schema.attributes.get("coordinate_transformation_mode")
    ways = re.findall(r'mode is `?"(\w+)"', ways.description) if ways else [""]
    crops = n.maybe("coordinate_transformation_mode", n.pick(*ways)) == "tf_crop_and_resize"
    n.maybe("nearest_mode", n.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"))
    n.maybe("cubic_coeff_a", n.pick(-0.5, -0.75))
    n.decided |= {"antialias"} if mode == "nearest" else set()
    n.decided |= {"exclude_outside"} if mode != "cubic" else set()
    axes = n.maybe("axes", n.pick([2, 3], [3, 2], [-1], [2]), [0, 1, 2, 3])
    if crops:
        starts = [n.pick(0, 0.25, -0.25) if axis % 4 > 1 else 0 for axis in axes]
        n.give("roi", starts + [n.pick(1, 0.75, 1.5) if axis % 4 > 1 else 1 for axis in axes])
    elif n.version == 11:
        n.give("roi", [])
    if n.version < 11 or n.chance():
        scales = [
            1.0,
            1.25,
            1.5,
            2.0,
            3.0,
            *[0.5, 0.75] * (n.op == "Resize" and min(shape[2:]) > 1),
        ]
        n.give("scales", [n.pick(*scales) if axis % 4 > 1 else 1.0 for axis in axes])
        return
    if n.version == 11:
        n.give("scales", [])
    n.give("sizes", [n.between(1, 9) if axis % 4 > 1 else shape[axis] for axis in axes])
    if len(axes) < 4:
        n.maybe("keep_aspect_ratio_policy", n.pick("stretch", "not_larger", "not_smaller"))


@recipe("RoiAlign MaxRoiPool")
def regions(n):
    n.tensor(0, [2, n.between(1, 3), *n.between(2, 7, 2)])
    corners, images = n.rng.uniform(-1, 5, (3, 2)), n.between(0, 1, 3)
    boxes = np.hstack([corners, corners + n.rng.uniform(0, n.pick(1, 6, 20), (3, 2))])
    n.give("rois", boxes if n.op == "RoiAlign" else np.column_stack([images, boxes]))
    n.maybe("batch_indices", images)
    n.maybe("pooled_shape", n.between(1, 3, 2))
    n.maybe("coordinate_transformation_mode", n.pick("half_pixel", "output_half_pixel"))
    n.maybe("mode", n.pick("avg", "avg", "max"))
    for name in "output_height", "output_width", "sampling_ratio":
        n.maybe(name, n.between(1, 3))


@recipe("GridSample")
def grid_sample(n):
    rank, batch = n.pick(2, 2, 3) if n.version >= 20 else 2, n.between(1, 2)
    n.types = dict.fromkeys(n.types, n.pick("float32", "float64"))
    n.tensor(0, [batch, n.between(1, 2), *n.between(2, 4, rank)])
    n.give("grid", n.rng.uniform(-1, 1, [batch, *n.between(1, 3, rank), rank]) * n.pick(1, 1.5, 6))
    n.maybe("mode", n.pick("nearest", *("bi" * (n.version < 20) + x for x in ("linear", "cubic"))))
    n.maybe("padding_mode", n.pick("zeros", "border", "reflection"))


def patches(n, sizes, block):
    """How many there are along each axis."""
    rank = len(sizes)
    strides, gaps = (
        n.maybe(x, n.between(1, 2, rank), [1] * rank) for x in ("strides", "dilations")
    )
    pads = np.reshape(n.maybe("pads", n.between(0, 2, 2 * rank), [0, 0] * rank), (2, rank))
    return (
        (sizes + pads.sum(0) - np.multiply(gaps, np.subtract(block, 1)) - 1) // strides + 1
    ).tolist()


@recipe("Col2Im")
def col2im(n):
    sizes = n.give("image_shape", n.between(5, 7, rank := n.between(2, 3)))
    block = n.give("block_shape", n.between(1, 3, rank))
    n.tensor(
        0,
        [n.between(1, 2), n.between(1, 2) * math.prod(block), math.prod(patches(n, sizes, block))],
    )


@recipe("DeformConv")
def deform_conv(n):
    groups, sets = (n.maybe(name, n.between(1, 2), 1) for name in ("group", "offset_group"))
    batch, sizes, block = n.between(1, 2), n.between(3, 5, 2), n.between(1, 2, 2)
    taps, counts = sets * math.prod(block), patches(n, sizes, block)
    n.maybe("kernel_shape", block)
    shapes = [batch, 4, *sizes], [2, 4 // groups, *block], [batch, 2 * taps, *counts], [2]
    for position, shape in enumerate([*shapes, [batch, taps, *counts]]):
        n.tensor(position, shape)


@recipe("Det")
def determinant(n):
    n.tensor(0, [*n.shape(0, 2), *[n.between(1, 5)] * 2])


@recipe("DFT")
def dft(n):
    is_inverse, is_half = (n.maybe(name, n.pick(0, 1), 0) for name in ("inverse", "onesided"))
    shape = [*n.between(2, 4, n.between(2, 3)), 1 + is_inverse if is_half else n.between(1, 2)]
    axis = n.maybe("axis", n.between(1, len(shape) - 2), 1 if n.version < 20 else -2)
    shape[axis] = n.pick(2, 7, 32, 37, 60, 74, 128)
    n.tensor(0, shape)
    n.maybe("dft_length", n.between(2, 80))


@recipe("STFT")
def stft(n):
    length, is_half = n.pick(4, 7, 40), n.maybe("onesided", n.pick(0, 1), 1)
    n.tensor(0, [n.between(1, 2), length + n.between(0, 20), 1 if is_half else n.between(1, 2)])
    n.give("frame_step", n.between(1, 6))
    n.tensor(2, [length])
    (n.maybe if "window" in n.arrays else n.give)("frame_length", length)


@recipe("RNN GRU LSTM")
def recurrent(n):
    steps, batch, width, hidden = n.between(1, 4, 4)
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[n.op]
    ways = 1 + (
        n.maybe("direction", n.pick("forward", "reverse", "bidirectional")) == "bidirectional"
    )
    order = -1 if n.maybe("layout", n.pick(0, 0, 1)) else 1
    n.give("hidden_size", hidden)
    n.tensor(0, [*[steps, batch][::order], width])
    for position, rest in (1, [width]), (2, [hidden]):
        n.tensor(position, [ways, gates * hidden, *rest], lambda x: x / 2)
    n.tensor(3, [ways, 2 * gates * hidden])
    n.maybe("sequence_lens", n.between(1, steps, batch))
    for position in 5, 6:
        n.tensor(position, [*[ways, batch][::order], hidden])
    n.tensor(7, [ways, 3 * hidden])
    names = "Tanh", "Sigmoid", "Relu", "Softsign", "HardSigmoid", "LeakyRelu", "Elu", "ScaledTanh"
    if n.maybe("activations", [n.pick(*names) for _ in range(ways * functions)]):
        n.give("activation_alpha", n.give("activation_beta", [0.5] * ways * functions))


@recipe("MatMul")
def product(n):
    stack, (rows, inner, columns) = n.shape(0, 2), n.shape(3, 3, empty=0.03)
    n.tensor(0, [*n.narrowed(stack), rows, inner] if n.chance(0.8) else [inner])
    n.tensor(1, [*n.narrowed(stack), inner, columns] if n.chance(0.8) else [inner])


@recipe("Gemm")
def gemm(n):
    rows, inner, columns = n.shape(3, 3)
    n.tensor(0, [inner, rows] if n.maybe("transA", n.pick(0, 1)) else [rows, inner])
    n.tensor(1, [columns, inner] if n.maybe("transB", n.pick(0, 1)) else [inner, columns])
    n.tensor(2, n.narrowed([rows, columns]))
    for name in "alpha", "beta":
        n.maybe(name, n.pick(0.0, 2.0, 0.5))


@recipe("Einsum")
def einsum(n):
    sizes, stack = dict(zip("abcD", n.shape(4, 4), strict=True)), n.shape(0, 2)
    terms = ["".join(n.rng.choice(list(sizes), n.between(1, 3))) for _ in range(n.between(1, 3))]
    dots = n.pick("", "...")
    n.several([[*(stack if dots else []), *map(sizes.get, term)] for term in terms])
    kept = "".join(x for x in n.rng.permutation(sorted(set("".join(terms)))) if n.chance())
    n.give("equation", ", ".join(dots + x for x in terms) + n.pick("", f"->{dots}{kept}"))


@recipe("BatchNormalization InstanceNormalization GroupNormalization")
def channel_normalization(n):
    groups, shape = n.maybe("num_groups", n.between(1, 3), 1), n.between(2, 4, n.between(3, 5))
    shape[1] *= groups
    n.tensor(0, shape)
    each = shape[1:2] if n.maybe("spatial", n.pick(0, 1), 1) else shape[1:]
    for position in range(1, 5):
        n.tensor(position, each, abs)
    n.decided.add("stash_type")
    n.output_count = 3 if n.maybe("training_mode", n.pick(0, 1)) else 1


@recipe("LayerNormalization RMSNormalization")
def layer_normalization(n):
    n.types["V"] = n.types["T"]
    n.tensor(0, shape := n.shape(1))
    normalised = shape[n.maybe("axis", n.axis(len(shape)), -1) :]
    for position in 1, 2:
        n.tensor(position, n.pick(normalised, n.narrowed(shape)))
    n.maybe("stash_type", 1)


@recipe("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(n):
    n.tensor(0, shape := n.shape(2))
    n.give(list(n.formals)[1], n.between(0, shape[1] - 1, [shape[0], *shape[2:]]))
    n.tensor(2, shape[1:2], lambda x: abs(x) + 1)
    n.maybe("reduction", n.pick("none", "sum", "mean"))


@recipe("Attention")
def attention(n):
    batch, heads, share, queries, keys, width = n.between(1, 3, 6)
    flat, past = n.chance(), n.pick(0, 2)
    for at, (count, length) in enumerate([(heads * share, queries), (heads, keys), (heads, keys)]):
        n.types["T2"] = n.types["U"] = n.types["T1"]
        n.tensor(at, [batch, length, count * width] if flat else [batch, count, length, width])
    if flat:
        n.give("q_num_heads", heads * share)
        n.give("kv_num_heads", heads)
    n.tensor(3, [queries, past + keys])
    for name in ["past_key", "past_value"] * bool(past):
        n.give(name, n.values([batch, heads, past, width], n.dtype("Q")))
    n.output_count = 3 if past else 1
    n.decided |= set(n.schema.attributes) - {"is_causal", "scale", "softcap"}


@recipe("Gather GatherElements Scatter ScatterElements")
def indexing(n):
    n.tensor(0, shape := n.shape(1))
    size = shape[axis := n.maybe("axis", n.axis(len(shape)), 0)]
    if n.op == "Gather":
        indices = n.rng.integers(size, size=n.shape(0, 2, empty=0.05))
    else:  # No place is named twice.
        indices = n.rng.random(shape).argsort(axis)[tuple(map(slice, n.between(1, shape)))]
    n.give("indices", indices - size * (n.opset >= 11 and n.chance()))
    updates(n, np.shape(indices))


@recipe("GatherND ScatterND")
def indexing_by_coordinates(n):
    n.tensor(0, shape := n.shape(1))
    batch = n.maybe("batch_dims", n.between(0, len(shape) - 1), 0)
    sizes = shape[batch : n.between(batch + 1, len(shape))]
    places = n.rng.permutation(list(np.ndindex(*sizes)))[: n.between(1, 4)]
    n.give("indices", np.broadcast_to(places - n.pick(0, sizes), [*shape[:batch], *places.shape]))
    updates(n, [len(places), *shape[len(sizes) :]])


def updates(n, shape):
    n.tensor(2, shape)
    n.maybe("reduction", n.pick("none", "add", "mul", *["max", "min"] * (n.version >= 18)))


@recipe("TensorScatter")
def tensor_scatter(n):
    n.tensor(0, shape := n.shape(3))
    axis = n.maybe("axis", n.signed(n.between(1, len(shape) - 1), len(shape)), -2)
    size, shape[axis] = shape[axis], n.between(1, shape[axis])
    n.tensor(1, shape)
    circular = n.maybe("mode", n.pick("linear", "circular")) == "circular"
    n.maybe("write_indices", n.between(0, 9 if circular else size - shape[axis], shape[0]))


@recipe("OneHot")
def one_hot(n):
    n.tensor(0, shape := n.shape(1, 3), lambda x: x if n.version >= 11 else abs(x))
    n.give("depth", n.pick(depth := n.between(1, 4), [depth]))
    n.tensor(2, [2])
    n.maybe("axis", n.axis(len(shape) + 1))


@recipe("ReverseSequence")
def reverse_sequence(n):
    n.tensor(0, shape := n.shape(2))
    batch = n.give("batch_axis", 1 - n.give("time_axis", n.pick(0, 1)))
    n.give("sequence_lens", n.between(0, shape[1 - batch], shape[batch]))


@recipe("Reshape")
def reshape(n):
    n.tensor(0, shape := n.shape(1))
    target, at = n.rng.permutation([*shape, 1]).tolist(), n.between(0, len(shape) - 1)
    keeps = target[at] == shape[at] and not n.maybe("allowzero", n.pick(0, 1))
    target[at] = 0 if keeps else n.pick(-1, target[at])
    n.give("shape", target)


@recipe("Squeeze Unsqueeze Transpose Expand Tile Shape CenterCropPad")
def rearrangement(n):
    shape = [n.pick(1, size) for size in n.shape(1, empty=0.03 * (n.op != "CenterCropPad"))]
    n.tensor(0, shape)
    rank = len(shape)
    n.maybe("perm", n.rng.permutation(rank).tolist())
    n.maybe("repeats", n.between(0, 3, rank))
    for name in "start", "end":
        n.maybe(name, n.between(-6, 6))
    if n.op == "Expand":
        n.give("shape", n.narrowed([2, *(n.between(1, 3) if x == 1 else x for x in shape)]))
    elif n.op == "CenterCropPad":
        n.give("shape", n.between(1, 6, len(n.maybe("axes", n.axes(rank), shape))))
    elif n.op == "Unsqueeze":
        added = n.between(1, 2)
        n.give("axes", n.axes(rank + added, added)[:added])
    elif (ones := [axis for axis in n.axes(rank) if shape[axis] == 1]) or "axes" in n.formals:
        n.maybe("axes", ones)


@recipe("Concat")
def concat(n):
    shape = n.shape(1)
    axis = n.give("axis", n.axis(len(shape))) % len(shape)
    n.several([[*shape[:axis], x, *shape[axis + 1 :]] for x in n.between(0, 3, n.between(1, 3))])


@recipe("Split")
def split(n):
    shape, n.output_count = n.shape(1), n.between(1, 3)
    axis = n.maybe("axis", n.axis(len(shape)), 0)
    n.decided.add("num_outputs")
    if sizes := n.maybe("split", n.between(0, 3, n.output_count)):
        shape[axis] = sum(sizes)
    else:
        shape[axis] = n.output_count * n.between(2, 3)
        if n.version >= 18:
            shape[axis] -= n.between(0, 1)
            n.give("num_outputs", n.output_count)
    n.tensor(0, shape)


@recipe("Slice")
def slice_(n):
    n.tensor(0, shape := n.shape(1, empty=0.03))
    count = len(n.maybe("axes", n.axes(len(shape)), shape[: n.between(1, len(shape))]))
    for name in "starts", "ends":
        n.give(name, [n.pick(*n.between(-6, 6, 6), 2**31 - 1, -(2**31)) for _ in range(count)])
    n.maybe("steps", [n.pick(1, 2, 3, -1, -2, 99) for _ in range(count)])


@recipe("Pad")
def pad(n):
    n.tensor(0, shape := n.between(3, 5, n.between(1, 3)))
    n.maybe("mode", n.pick("constant", "reflect", "edge", *["wrap"] * (n.version >= 19)))
    count = len(n.maybe("axes", n.axes(len(shape)), shape))
    n.give("pads", n.between(n.pick(0, 0, -1), n.pick(2, 2, 7), 2 * count))
    n.tensor(2, [])


@recipe("DepthToSpace SpaceToDepth")
def blocks(n):
    block = n.give("blocksize", n.between(1, 3))
    factors = [1, block**2, 1, 1] if n.op == "DepthToSpace" else [1, 1, block, block]
    n.tensor(0, np.multiply(n.between(1, 3, 4), factors))
    n.maybe("mode", n.pick("DCR", "CRD"))


@recipe("Constant ConstantOfShape")
def constant(n):
    dtype = np.dtype(n.types.get("T2") or n.types["T"])
    shape = n.shape() if n.op == "Constant" else [1]
    forms = {"value": onnx.numpy_helper.from_array(n.values(shape, dtype)), "value_int": 3}
    forms |= {"value_float": 0.5, "value_ints": n.shape(1), "value_floats": [0.5, 2.0]}
    form = n.pick(*(name for name in forms if name in n.schema.attributes))
    (n.give if n.op == "Constant" else n.maybe)(form, forms[form])
    n.maybe("input", n.shape(empty=0.1))
    n.decided |= forms.keys()


@recipe("Range")
def range_(n):
    unit = n.pick(1, 0.25, 0.1) if n.dtype("start").kind == "f" else 1
    for name in "start", "limit":
        n.give(name, n.between(-9, 9) * unit)
    n.give("delta", n.pick(1, 2, 3, -1, -3) * unit)
    n.decided.add("stash_type")


def graph_of(text):
    return onnx.parser.parse_graph(text.replace("[]", ""))


def constant_node(name, value):
    return f"{name} = Constant<value = int64 {{{value}}}>()"


@recipe("If")
def branch(n):
    n.give("cond", n.pick(holds := n.chance(), [holds]))
    for name in "then_branch", "else_branch":
        n.give(name, graph_of(f"g () => (int64 y) {{ {constant_node('y', n.between(0, 9))} }}"))


@recipe("Loop")
def loop(n):
    """The condition comes from the counter or from the state, or always holds."""
    counter, n.output_count = n.pick([], [1]), n.between(1, 2)
    tested = n.pick("i", "t", "")
    test = (
        f"a = Cast<to=1>({tested}) b = Cast<to=1>(n) d = Less(a, b)"
        if tested
        else "d = Identity(c)"
    )
    body = f"""g (int64{counter} i, bool c, int64 s) => (int64 t) {{
        {constant_node("n", n.between(0, 5))} {constant_node("two", 2)}
        t = Add(s, two) row = Mul(i, t) {test} }}"""
    graph = graph_of(body)
    del graph.output[:]
    graph.output.extend(
        map(helper.make_empty_tensor_value_info, ["d", "t", "row"][: n.output_count + 1])
    )
    n.give("body", graph)
    (n.maybe if tested else n.give)("M", n.between(1, 5))
    n.give("cond", True)
    n.arrays["v_initial"] = [np.array(n.between(-3, 3))]


@recipe("Scan")
def scan(n):
    shape, steps, n.output_count = n.between(1, 3, 2), n.between(1, 4), 2
    state, row = f"float{shape}", [*shape]
    body = f"g ({state} s, {state} x) => ({state} t, {state} y) {{ t = Sub(x, s) y = Mul(t, x) }}"
    n.give("body", graph_of(body))
    n.give("num_scan_inputs", 1)
    row.insert(n.maybe("scan_input_axes", [n.axis(3)], [0])[0] % 3, steps)
    n.maybe("scan_output_axes", [n.axis(3)])
    for name in "directions", "scan_input_directions", "scan_output_directions":
        n.maybe(name, [n.pick(0, 1)])
    n.types["V"], batch = "float32", [2] * (n.version == 8)
    n.several([batch + shape, batch + row])


@recipe("NonZero")
def non_zero(n):
    n.tensor(0, n.shape(1, empty=0.05), lambda x: x * (n.rng.random(x.shape) < 0.6))


@recipe("Compress")
def compress(n):
    n.tensor(0, shape := n.shape(1))
    axis = n.maybe("axis", n.axis(len(shape)))
    n.tensor(1, [n.between(0, math.prod(shape) if axis is None else shape[axis])])


@recipe("Unique")
def unique(n):
    n.tensor(0, shape := n.shape(1, 3), lambda x: (x > 0) if n.chance() else np.round(x * 1.0))
    n.maybe("axis", n.axis(len(shape)))


@recipe("NonMaxSuppression")
def suppression(n):
    batch, classes, count = n.between(1, 2), n.between(1, 3), n.between(1, 20)
    is_centred = n.maybe("center_point_box", n.pick(0, 1), 0)
    n.give("boxes", n.rng.random((batch, count, 4)) * 2 + is_centred * 0.5)
    n.give("scores", n.rng.random((batch, classes, count)))
    n.maybe("max_output_boxes_per_class", [n.pick(0, 1, 3, 100, 2**63 - 1)])
    n.maybe("iou_threshold", [n.pick(0, 0.1, 0.5)])
    n.maybe("score_threshold", [n.pick(0, 0.5, 2)])


@recipe("RandomNormal RandomUniform RandomNormalLike RandomUniformLike Bernoulli Multinomial")
def sample(n):
    if n.formals:
        n.tensor(0, n.shape(2, 2), lambda x: abs(np.tanh(x * 1.0)))
    n.maybe("shape", n.shape(1))
    n.maybe("sample_size", n.between(1, 4))
    n.maybe("low", -1.0)
    kinds = onnx.TensorProto
    types = (kinds.INT32, kinds.INT64) if n.op == "Multinomial" else (kinds.FLOAT, kinds.DOUBLE)
    is_needed = n.formals and n.op != "Multinomial" and n.dtype("input").kind != "f"
    (n.give if is_needed else n.maybe)("dtype", n.pick(*types))
