"""Lists what programs and command lines may rely on, one name a line.

At a release, freeze it: python test/support/surface.py > test/surface/VERSION.json
"""

import contextlib
import dataclasses
import enum
import importlib
import inspect
import io
import json
import re
import tempfile

import milliner
from milliner.pipeline import Pipeline
from milliner.tools import cli, opt

MODULES = (
    *("milliner", "milliner.es", "milliner.rewrite", "milliner.pipeline", "milliner.onnx"),
    *("milliner.onnx.backend", "milliner.generator.support", "milliner.Constants"),
    *("milliner.Targets", "milliner._lang_python", "milliner._lang_python._lang"),
)
PRIVATE_BUT_PROMISED = ("_Options", "_indices")
# Python adds these by itself, and differently in each version.
AUTOMATIC = {"__init__", "__new__", "__annotate__", "__annotate_func__", "__replace__"}


def surface():
    """Maps a name to facts that must stay true, and `name()` to its parameters."""
    found = {}
    for path in MODULES:
        module = importlib.import_module(path)
        names = getattr(module, "__all__", None)
        found[path] = sorted(names or _defined_in(module))
        for name in found[path]:
            _describe(f"{path}.{name}", getattr(module, name), found)
    for name, thing in _examples().items():
        found[name] = sorted(filter(_is_public, dir(thing)))
        _describe(f"type of {name}", type(thing), found)
    return found | _commands() | _passes()


def _defined_in(module):
    """Without `__all__`: its own classes and functions, and the methods that it lifts out."""
    routines = (x for x in vars(module).items() if _is_public(x[0]) and callable(x[1]))
    return [name for name, x in routines if _is_ours(x) and x.__module__ == module.__name__] + [
        name for name, x in vars(module).items() if inspect.ismethod(x)
    ]


def _is_public(name):
    return not name.startswith("_") or name in PRIVATE_BUT_PROMISED


def _is_ours(thing):
    return str(getattr(thing, "__module__", "")).partition(".")[0] == "milliner"


def _describe(name, thing, found):
    if isinstance(thing, enum.EnumType):
        members = thing.__members__.items()
        found[name] = [f"{k}={x.value}" if isinstance(x, int | str) else k for k, x in members]
    elif isinstance(thing, type) and _is_ours(thing):
        _describe_class(name, thing, found)
    elif isinstance(thing, list | tuple) and all(isinstance(each, str) for each in thing):
        found[name] = list(thing)
    elif type(thing) in (int, float):
        found[name] = [repr(thing)]
    elif callable(thing) and _is_ours(getattr(thing, "__objclass__", thing)):
        found[f"{name}()"] = _parameters(thing)


def _describe_class(name, cls, found):
    own = [vars(base) for base in cls.__mro__ if _is_ours(base)]
    special = {k for x in own for k in x if re.fullmatch("__.+__", k) and inspect.isroutine(x[k])}
    members = {k for each in own for k in each if _is_public(k)} | special - AUTOMATIC
    fields = [x.name for x in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    bases = [f"is {base.__name__}" for base in cls.__mro__[1:-1] if _is_public(base.__name__)]
    found[name] = sorted({*members, *filter(_is_public, fields), *bases})
    if any("__init__" in each for each in own):
        found[f"{name}()"] = _parameters(cls.__init__)
    for member in sorted(members):
        if _is_public(member) or member == "__call__":
            _describe(f"{name}.{member}", getattr(cls, member), found)


def _parameters(function):
    """As they are written in a `def`, without annotations."""
    signature = inspect.signature(function)
    bare = [
        each.replace(annotation=each.empty, default=_default(each.default))
        for each in signature.parameters.values()
    ]
    text = str(inspect.Signature(bare))[1:-1]
    return [each.replace("\0", ", ") for each in text.split(", ") if each]


class _Text(str):
    __repr__ = str.__str__


def _default(value):
    if value is inspect.Parameter.empty:
        return value
    text = str(value) if isinstance(value, enum.Enum) else repr(value)
    return _Text(re.sub(r" at 0x\w+", "", text).replace(", ", "\0"))


def _examples():
    """Objects that users are handed, for the attributes that no class declares."""
    array, nest = milliner.Array(milliner.Role.INPUT, shape=(4,)), milliner.Nest((4,))
    plan, package, builder = nest.create_plan(), milliner.Package(), milliner.es.GraphBuilder()
    graph = builder.build({"y": -(tensor := builder.input("x", (4,)))})
    return {
        "an Array": array,
        "a Scalar": milliner.Scalar(milliner.ScalarType.int32),
        "a Dimension": milliner.Dimension("n"),
        "a Nest": nest,
        "a Schedule": nest.create_schedule(),
        "a Plan": plan,
        "a Cache": nest.create_plan().cache(array, level=1),
        "a Function": package.add(plan, [array]),
        "a Target": milliner.Target("znver3"),
        "a Pipeline": Pipeline(),
        "a Tensor": tensor,
        "a graph's input": graph.inputs[0],
        "a pipeline's result": Pipeline([]).run(graph),
    } | _built_examples(graph)


def _built_examples(graph):
    package = milliner.Package()
    package.add(graph, base_name="f")
    with tempfile.TemporaryDirectory() as folder:
        (built,) = package.build("f", milliner.Package.Format.HAT_DYNAMIC, output_dir=folder)
        return {"a build's result": built, "a loaded function": milliner.load(built.hat_filepath).f}


def _printed(main, *arguments):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main(arguments)
    return text.getvalue()


def _flags(text):
    """Each flag, whether it takes a value, and each of its choices."""
    facts = set()
    for line in re.findall(r"^  (-.*?)(?:  |$)", text, re.MULTILINE):
        forms = [form.partition(" ") for form in line.split(", ")]
        value = forms[-1][2]
        for flag, _, _ in forms:
            facts.add(f"{flag} VALUE" if value else flag)
            facts.update(f"{flag}={x}" for x in re.findall(r"[\w-]+", value) if value[0] == "{")
    return sorted(facts)


def _commands():
    summary = _printed(cli.main, "--help")
    names = re.findall(r"^    ([a-z][\w-]+)", summary, re.MULTILINE)
    found = {f"$ milliner {x}": _flags(_printed(cli.main, x, "--help")) for x in names}
    found["$ milliner"] = _flags(summary)
    return found | {"$ milliner-opt": _flags(_printed(opt.main, "--help"))}


def _passes():
    pipeline = Pipeline()
    options = {k: _parameters(x.run)[1:] for k, x in sorted(pipeline.available().items())}
    return {
        "passes and stages": re.findall(r"^--(\S+)", _printed(opt.main, "--list-passes"), re.M),
        "rules": sorted({*re.findall(r"^\S+", _printed(opt.main, "--list-rules"), re.M)}),
        "places in the standard pipeline": sorted({*pipeline}),
    } | {f"options of {name}": listed for name, listed in options.items() if listed}


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in surface().items())
    print("{\n" + ",\n".join(lines) + "\n}")
