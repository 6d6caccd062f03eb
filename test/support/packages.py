"""Small packages: from hand-written IR through the last level alone, and from the front ends."""

import shutil
import subprocess
from pathlib import Path
from string import Template

import numpy as np
import pytest

import milliner as acc
from milliner import es
from milliner.dialects.interface import Form, Interface, Parameter, Usage
from milliner.dialects.program import Program
from milliner.dialects.scalar_type import ScalarType
from milliner.dialects.target import Target
from milliner.package.build import Build, Format, machine_for
from milliner.package.platform import Platform
from milliner.package.toolchain import llvm
from milliner.pipeline import Pipeline
from milliner.pipeline.standard import LLVM

STRICT = ("-Wall", "-Wextra", "-pedantic", "-Werror")


def array(name, dtype, *shape, usage="input", **layout):
    return Parameter(name, ScalarType[dtype], Usage[usage], Form.array, shape, **layout)


def output(name, dtype, *shape, **layout):
    return array(name, dtype, *shape, usage="output", **layout)


def scalar(name, dtype, usage="input"):
    form = Form.dimension if dtype == "index" else Form.scalar
    return Parameter(name, ScalarType[dtype], Usage[usage], form)


def nest(*parameters, **details):
    return Interface(parameters, **details)


def graph(*parameters, **details):
    return Interface(parameters, is_graph=True, **details)


def program_of(text, interfaces, constants=None):
    """`$name` in the text stands for the digest of one of `constants`."""
    store = Program().constants
    digests = {name: store.add(data) for name, data in (constants or {}).items()}
    program = Program(constants=store)
    with program.active():
        program.module = type(program.module).parse(Template(text).substitute(digests))
        for name, interface in interfaces.items():
            interface.attach(program.functions()[name])
    program.verify()
    return program


def build_ir(
    program,
    folder,
    name="pack",
    format=Format.HAT_DYNAMIC,
    platform=Platform.HOST,
    target=None,
    **options,
):
    program.machine = machine_for(target or Target.HOST, platform)
    return Build(name, Path(folder), format, platform, pipeline=Pipeline(LLVM), **options).run(
        program
    )


def affine_graph(name, addend):
    """`y = x * w + addend` on 1,000 floats, through every part of the runtime. `w` counts up."""
    text = f"""
    func.func @{name}(%x: memref<1000xf32>, %y: memref<1000xf32>) {{
      %0 = arith.constant 0 : index
      %1 = arith.constant 1 : index
      %n = arith.constant 1000 : index
      %addend = arith.constant {float(addend)} : f32
      %w = "nest.constant"() {{value = "$w"}} : () -> memref<1000xf32>
      %arena = "nest.temp"() : () -> memref<100000xf32>
      scf.for %i = %0 to %n step %1 {{
        %tile = "nest.temp"() : () -> memref<5000xf32>
        %a = memref.load %x[%i] : memref<1000xf32>
        memref.store %a, %tile[%i] : memref<5000xf32>
        %b = memref.load %tile[%i] : memref<5000xf32>
        %c = memref.load %w[%i] : memref<1000xf32>
        %product = arith.mulf %b, %c : f32
        memref.store %product, %arena[%i] : memref<100000xf32>
      }} {{nest.parallel = {{dynamic = true}}}}
      scf.for %i = %0 to %n step %1 {{
        %a = memref.load %arena[%i] : memref<100000xf32>
        %is_number = arith.cmpf ord, %a, %a : f32
        "nest.require"(%is_number) {{status = "INDEX_OUT_OF_RANGE"}} : (i1) -> ()
        %sum = arith.addf %a, %addend : f32
        memref.store %sum, %y[%i] : memref<1000xf32>
      }} {{nest.parallel = {{}}}}
      return
    }}"""
    interface = graph(array("x", "float32", 1000), output("y", "float32", 1000))
    return program_of(text, {name: interface}, {"w": np.arange(1000, dtype=np.float32)})


def tool(name):
    """The path of a program that the test needs; without it the test is skipped."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def run(*command, cwd=None, check=True, **options):
    finished = subprocess.run(
        [str(each) for each in command],
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
        **options,
    )
    assert not check or finished.returncode == 0, finished.stdout + finished.stderr
    return finished


def package_files(name, *suffixes):
    """What a build for Linux writes, whose libraries have these suffixes."""
    libraries = {prefix + name + suffix for prefix in ("", "lib") for suffix in suffixes}
    return {f"{name}.hat", f"{name}.pc", f"{name}Config.cmake", *libraries}


def symbols(file, *flags):
    return set(llvm("llvm-nm", "-j", *flags, file, folder=file.parent).split())


def dense_layer(batch):
    """A graph with a megabyte of weights, and its oracle."""
    rng = np.random.default_rng(1)
    weights, bias = rng.standard_normal((256, 1000), np.float32) / 16, rng.random(1000, np.float32)
    builder = es.GraphBuilder("layer")
    x = builder.input("x", shape=(batch, 256), dtype="float32")
    made = builder.build(outputs={"y": es.Relu(x @ weights + bias)})
    return made, lambda x: np.maximum(x @ weights + bias, 0)


def add_matmul(package, **options):
    """Add `matmul(A, B, C)` on 5x7 and 7x9, with every kind of step in its plan."""
    A = acc.Array(role=acc.Role.INPUT, shape=(5, 7))
    B = acc.Array(role=acc.Role.INPUT, shape=(7, 9))
    C = acc.Array(role=acc.Role.INPUT_OUTPUT, shape=(5, 9))
    loops = acc.Nest((5, 9, 7))
    i, j, k = loops.get_indices()

    @loops.iteration_logic
    def _():
        C[i, j] += A[i, k] * B[k, j]

    schedule = loops.create_schedule()
    jj = schedule.split(j, 4)
    schedule.reorder(i, j, k, jj)
    plan = schedule.create_plan()
    plan.cache(B, k)
    plan.vectorize(jj)
    plan.parallelize(i)
    return package.add(plan, args=(A, B, C), base_name="matmul", **options)
