"""A prototype as Python spells it: the pieces that its templates put together."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from milliner.dialects.es.prototypes.model import Prototype
from milliner.dialects.es.prototypes.printer import text_of
from milliner.dialects.es.signatures import signature_of
from milliner.generator.operator_names import Names


@dataclass(frozen=True)
class PythonFunction:
    prototype: Prototype
    names: Names

    @property
    def parameters(self) -> Iterator[str]:
        is_positional = True
        for each in signature_of(self.prototype).parameters.values():
            if is_positional and each.kind is each.KEYWORD_ONLY:
                is_positional = False
                yield "*"
            default = "" if each.default is each.empty else f" = {_literal(each.default)}"
            yield f"{each.name}: {each.annotation}{default}"

    @property
    def outputs(self) -> dict[str, str]:
        """The annotation of each."""
        results = self.prototype.results
        return {name: "list[Tensor]" if x.is_dynamic else "Tensor" for name, x in results.items()}

    @property
    def result(self) -> str:
        if len(self.outputs) > 1:
            return self.names.python_outputs
        return next(iter(self.outputs.values()), "None")

    @property
    def prototype_literal(self) -> str:
        return repr(text_of(self.prototype))

    @property
    def docstring(self) -> str:
        """A literal that holds the very text, whatever is in it."""
        text = self.prototype.doc or f"The operator {self.prototype.name}."
        escaped = "".join(x if x in "\n'\"" else repr(x)[1:-1] for x in text)
        return '"""' + re.sub(r'"(?="|\Z)', r'\\"', escaped) + '"""'


def _literal(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_literal, value))}{',' * (len(value) == 1)})"
    is_special = isinstance(value, float) and not math.isfinite(value)
    return f'float("{value}")' if is_special else repr(value)
