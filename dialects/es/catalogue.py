"""Every built-in operator."""

from importlib import import_module

from milliner.dialects.es.composites import COMPOSITES
from milliner.dialects.es.functions import callable_ops, prototype_of
from milliner.dialects.es.prototypes.model import Prototype

__all__ = ["COMPOSITES", "built_in_prototypes"]

import_module("milliner.dialects.es.control_flow")  # It declares If and While.


def built_in_prototypes() -> list[Prototype]:
    found = [*map(prototype_of, callable_ops()), *(x.prototype for x in COMPOSITES.values())]
    return sorted(found, key=lambda each: each.name)
