"""Choosing names."""

import hashlib
from collections.abc import Container
from itertools import chain, count

from mlir import ir

from milliner.dialects.attributes import encode

HASH_DIGITS = 8


def name_by_hash(
    function: ir.Operation, base_name: str, *context: object, digits: int = HASH_DIGITS
) -> str:
    """Rename a finished function to `<base_name>_<hash>`, and return that name.

    The hash covers all of it but its source locations, and the `repr` of each item of `context`.
    Large constants and callees count through their names, which are hashes too.
    """
    function.attributes["sym_name"] = encode(base_name or "_")
    text = function.get_asm(print_generic_op_form=True, use_local_scope=True)
    digest = hashlib.sha256(f"{text}{context!r}".encode()).hexdigest()
    name = f"{base_name}_{digest[:digits]}"
    function.attributes["sym_name"] = encode(name)
    return name


def unused_name(wanted: str, taken: Container[str], separator: str, first: int) -> str:
    """`wanted`, or if that is taken, `wanted` with the lowest free number from `first` up."""
    numbered = (f"{wanted}{separator}{n}" for n in count(first))
    return next(name for name in chain([wanted], numbered) if name not in taken)
