"""Every name that `import milliner` offers."""

from milliner._autoschedule import autoschedule
from milliner._jit import jit
from milliner._tune import tune
from milliner._version import __version__
from milliner.dialects.analysis.size import Size
from milliner.dialects.errors import InputError, MillinerError, ScheduleWarning, UnsupportedError
from milliner.dialects.nest.language.array import Array
from milliner.dialects.nest.language.cache import Cache
from milliner.dialects.nest.language.conversions import type_size_bytes
from milliner.dialects.nest.language.enums import (
    AUTO,
    AllocateFlags,
    CacheIndexing,
    CacheStrategy,
    MMAFragmentOp,
    MMASchedulingPolicy,
    MMAShape,
    Role,
    inf,
    k_dynamic_size,
)
from milliner.dialects.nest.language.function import Function
from milliner.dialects.nest.language.fusion import FusedSchedule, fuse
from milliner.dialects.nest.language.grid import create_parameter_grid
from milliner.dialects.nest.language.indices import Dimension, LoopIndex, create_dimensions
from milliner.dialects.nest.language.intrinsics import (
    abs,
    ceil,
    cos,
    cosh,
    erf,
    exp,
    fast_exp,
    fast_exp_mlas,
    floor,
    log,
    log2,
    log10,
    logical_and,
    logical_not,
    logical_or,
    max,
    min,
    remainderf,
    round,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
    where,
)
from milliner.dialects.nest.language.logic import LogicFunction, logic_function
from milliner.dialects.nest.language.nest import Nest
from milliner.dialects.nest.language.parameters import DelayedParameter, create_parameters
from milliner.dialects.nest.language.plan import Plan
from milliner.dialects.nest.language.scalar import Scalar, as_index, cast
from milliner.dialects.nest.language.schedule import Schedule
from milliner.dialects.nest.language.statements import ForRange, If
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.target import KNOWN_CPUS, KNOWN_DEVICES, KNOWN_GPUS, Target
from milliner.onnx import from_onnx
from milliner.package.call import CallError
from milliner.package.loader import Library, load
from milliner.package.package import Package
from milliner.package.toolchain import BuildError
from milliner.tuning.messages import TuningError
from milliner.tuning.result import Tuning

__all__ = [
    "AUTO",
    "KNOWN_CPUS",
    "KNOWN_DEVICES",
    "KNOWN_GPUS",
    "AllocateFlags",
    "Array",
    "BuildError",
    "Cache",
    "CacheIndexing",
    "CacheStrategy",
    "CallError",
    "DelayedParameter",
    "Dimension",
    "ForRange",
    "Function",
    "FusedSchedule",
    "If",
    "InputError",
    "Library",
    "LogicFunction",
    "LoopIndex",
    "MMAFragmentOp",
    "MMASchedulingPolicy",
    "MMAShape",
    "MillinerError",
    "Nest",
    "Package",
    "Plan",
    "Role",
    "Scalar",
    "ScalarType",
    "Schedule",
    "ScheduleWarning",
    "Size",
    "Target",
    "Tuning",
    "TuningError",
    "UnsupportedError",
    "__version__",
    "abs",
    "as_index",
    "autoschedule",
    "cast",
    "ceil",
    "cos",
    "cosh",
    "create_dimensions",
    "create_parameter_grid",
    "create_parameters",
    "erf",
    "exp",
    "fast_exp",
    "fast_exp_mlas",
    "floor",
    "from_onnx",
    "fuse",
    "inf",
    "jit",
    "k_dynamic_size",
    "load",
    "log",
    "log2",
    "log10",
    "logic_function",
    "logical_and",
    "logical_not",
    "logical_or",
    "max",
    "min",
    "remainderf",
    "round",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
    "tune",
    "type_size_bytes",
    "where",
]
