"""The element types that a prototype allows at its ports, in one call."""

import numpy as np

from milliner.dialects.errors import InputError
from milliner.dialects.es.prototypes.model import Port, Prototype
from milliner.dialects.es.types import ANY
from milliner.dialects.scalar_type import ScalarType

_COMPILED = {dtype.name: dtype for dtype in ANY.members}


class PortTypes:
    def __init__(self, prototype: Prototype) -> None:
        self._prototype = prototype
        self._bound: dict[str, tuple[str, ScalarType]] = {}  # By symbol: a port, and its type.
        self.first: ScalarType | None = None

    def admit(self, port: Port, dtype: ScalarType) -> None:
        allowed = self._prototype.dtypes_of(port)
        if allowed and dtype.name not in allowed:
            raise InputError(f"'{port.name}' must be {' or '.join(allowed)}, not {dtype.name}")
        other, wanted = self._bound.setdefault(port.symbol, (port.name, dtype))
        if port.symbol and wanted is not dtype:
            raise InputError(
                f"'{other}' and '{port.name}' share an element type, "
                f"but {wanted.name} and {dtype.name} differ"
            )
        self.first = self.first or dtype

    def implied(self, port: Port) -> ScalarType | None:
        """The one type that is left for `port`, given those that were admitted."""
        if port.symbol and port.symbol in self._bound:
            return self._bound[port.symbol][1]
        for symbol in self._prototype.symbols:
            sources = [self._bound[x][1] for x in symbol.promotes if x in self._bound]
            if symbol.name == port.symbol and sources:
                return _promoted(sources)
        allowed = self._prototype.dtypes_of(port)
        return _COMPILED.get(allowed[0]) if len(allowed) == 1 else None

    def likeliest(self, port: Port, own: ScalarType | None = None) -> ScalarType | None:
        """The type for a result that no rule gives one, or for numbers whose `own` is this."""
        allowed = self._prototype.dtypes_of(port) or tuple(_COMPILED)
        choices = [self.implied(port), self.first, own, *map(_COMPILED.get, allowed * bool(own))]
        return next((each for each in choices if each and each.name in allowed), None)


def _promoted(dtypes: list[ScalarType]) -> ScalarType:
    """The widest float if there is one, and else as in NumPy."""
    kept = {each for each in dtypes if each.is_float} or set(dtypes)
    if len(kept) > 1 and ScalarType.bfloat16 in kept:
        kept = kept - {ScalarType.bfloat16} | {ScalarType.float32}
    return ScalarType.from_numpy(np.result_type(*(each.numpy for each in kept)))
