"""`add_es_library`, on the project in examples/es. MILLINER names another install to try."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.graphs import normal

import milliner

EXAMPLE = Path(__file__).parents[3] / "examples" / "es"
MILLINER = os.environ.get("MILLINER") or Path(sys.executable).with_name("milliner")
NEW_OP = 'REG_OP(NewOp).INPUT(x, "T").OUTPUT(y, "T").OP_END_FACTORY_REG(NewOp)\n'
CALLER = """
#include "es_my_ops/es_my_ops_ops.h"
int main() {
  es::GraphBuilder b;
  return !EsNewOp(es::NewOp(b.Input("x", {2})).get());
}
"""
# Its source only includes the header, from a folder that the target names.
PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(indirect CXX)
execute_process(COMMAND ${MILLINER_EXECUTABLE} gen-es --cmake-dir
                OUTPUT_VARIABLE es_cmake OUTPUT_STRIP_TRAILING_WHITESPACE)
include(${es_cmake}/generate_es_package.cmake)
add_subdirectory(protos)
add_es_library(ES_LINKABLE_AND_ALL_TARGET es_my_ops OPP_PROTO_TARGET my_protos
               OUTPUT_PATH "${CMAKE_BINARY_DIR}/the out" EXCLUDE Old)
add_executable(caller EXCLUDE_FROM_ALL caller.cpp)
target_link_libraries(caller es_my_ops)
"""
PROTOS = """
add_library(my_protos OBJECT EXCLUDE_FROM_ALL one.cc two.cc)
target_include_directories(my_protos PRIVATE "the headers" more)
"""

pytestmark = pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")


def run(*command, cwd, status=0):
    finished = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    said = finished.stdout + finished.stderr
    assert bool(finished.returncode) == bool(status), said
    return said


def test_the_example(tmp_path):
    source = shutil.copytree(EXAMPLE, tmp_path / "source")
    with (source / "ops.h").open("a") as header:  # A built-in operator's name is free to take.
        header.write(NEW_OP.replace("NewOp", "Gelu"))
    run("cmake", source, f"-DMILLINER_EXECUTABLE={MILLINER}", cwd=tmp_path)
    run("cmake", "--build", ".", cwd=tmp_path)
    x = normal(4, 8)
    scores = x @ (np.arange(8 * 6).reshape(8, 6) / 48 - 0.5)
    wanted = np.tanh(scores) * scores / (1 + np.exp(-1.5 * scores))
    run("./network", cwd=tmp_path)
    run(MILLINER, "compile", "network.mlir", "--plugin", EXAMPLE / "meanings.py", cwd=tmp_path)
    found = milliner.load(tmp_path / "network.hat").network(x)
    np.testing.assert_allclose(found, wanted, atol=1e-5)


@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja"])
def test_a_new_block_is_callable_after_one_build(generator, tmp_path):
    if generator == "Ninja" and not shutil.which("ninja"):
        pytest.skip("needs ninja")
    header = tmp_path / "protos/the headers/deep.h"
    header.parent.mkdir(parents=True)
    for path, text in {
        "CMakeLists.txt": PROJECT,
        "caller.cpp": CALLER,
        "protos/CMakeLists.txt": PROTOS,
        "protos/one.cc": '#include "ops.h"\n',
        "protos/two.cc": '#include "ops.h"\n',
        "protos/the headers/ops.h": '#include "deep.h"\n',
        header: NEW_OP.replace("NewOp", "Old"),
    }.items():
        (tmp_path / path).write_text(text)
    run("cmake", "-B", "b", "-G", generator, f"-DMILLINER_EXECUTABLE={MILLINER}", cwd=tmp_path)
    assert "Wrote 0 operators" in run("cmake", "--build", "b", cwd=tmp_path)
    assert "Wrote" not in run("cmake", "--build", "b", cwd=tmp_path)

    header.write_text("\nREG_OP(NewOp)")
    assert "deep.h:2: REG_OP(NewOp) lacks" in run("cmake", "--build", "b", cwd=tmp_path, status=1)
    header.write_text(NEW_OP)
    run("cmake", "--build", "b", "--target", "caller", cwd=tmp_path)
    run("b/caller", cwd=tmp_path)
    shutil.rmtree(tmp_path / "b/the out")
    run("cmake", "--build", "b", "--target", "es_my_ops_generate", cwd=tmp_path)
    assert (tmp_path / "b/the out/include/es_my_ops/es_NewOp.h").is_file()
