"""A plugin is a Python file that declares rules, passes, operators and dialects."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

from milliner.dialects.context import declared_dialects
from milliner.dialects.errors import InputError
from milliner.dialects.es.custom.declarations import claiming
from milliner.dialects.es.custom.operators import Operator
from milliner.dialects.extensions import Extension
from milliner.dialects.kit import OPS
from milliner.dialects.text import decode, printable
from milliner.lowering.framework.guards import RuleError, answerable, is_unapplied
from milliner.lowering.framework.passes import Pass, rule_pass
from milliner.lowering.framework.rules import Rule
from milliner.lowering.upstream.functions import is_foreign

_serial = count()


@dataclass(frozen=True)
class Plugin:
    name: str
    passes: tuple[Pass, ...]  # Rules that are in no pass make one more, named after the file.
    extend: Callable[[Any], object] | None  # Puts the passes into a pipeline.
    operators: tuple[Operator, ...] = ()
    extensions: tuple[Extension, ...] = ()
    declares_ops: bool = False

    def comes_first(self, own: Pass) -> bool:
        """Whether a pass is for ops that the stage `upstream` would refuse, or do away with."""
        if not own.rules:
            return self.declares_ops
        names = (x for each in own.rules if not callable(each.roots) for x in each.roots)
        return any(map(is_foreign, names))

    @staticmethod
    def read(path: Path) -> "Plugin":
        try:
            source = path.read_bytes()
        except OSError as error:
            raise InputError(f"cannot read the plugin: {error.strerror}", str(path)) from None
        if b"\0" in source:  # Python would say only that, though the cause is UTF-16.
            decode(source, str(path))
        module = ModuleType(f"_milliner_plugin_{next(_serial)}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module  # Dataclasses look their module up.
        sys.path.insert(0, folder := str(path.resolve().parent))  # As for a script.
        try:
            with answerable("plugin", path.name), claiming(str(path)) as declarations:
                exec(compile(source, path, "exec", dont_inherit=True), vars(module))
                declared_dialects()  # Registers its ops, so that a bad one is reported here.
        finally:
            sys.path.remove(folder)
        return Plugin.of(module, *declarations)

    @staticmethod
    def of(module: ModuleType, *declarations: Extension) -> "Plugin":
        file = Path(getattr(module, "__file__", None) or module.__name__)
        for name, each in vars(module).items():
            if is_unapplied(each):
                message = f"the decorator of '{name}' needs arguments, as in @rule(es.Relu)"
                raise RuleError(message, str(file))
        found = [x for x in vars(module).values() if isinstance(x, Pass | Rule)]
        declared = [x for x in dict.fromkeys(found) if not x.is_built_in]
        passes = [each for each in declared if isinstance(each, Pass)]
        taken = {each for own in passes for each in own.rules}
        if loose := [each for each in declared if isinstance(each, Rule) and each not in taken]:
            name = re.sub(r"[\W_]+", "-", file.stem).strip("-") or "plugin"
            passes.append(
                rule_pass(name, f"The rules of {printable(file.name)}.", *loose, is_built_in=False)
            )
        operators = dict.fromkeys(x for x in vars(module).values() if isinstance(x, Operator))
        extensions = *declarations, *(x for x in vars(module).values() if isinstance(x, Extension))
        extend = getattr(module, "extend", None)
        named = vars(module).values()
        has_ops = any(
            is_foreign(x) and any(cls is each for each in named) for x, cls in OPS.items()
        )
        return Plugin(file.name, tuple(passes), extend, tuple(operators), extensions, has_ops)
