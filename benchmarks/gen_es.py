"""Time `milliner gen-es` on many operators, and check that their headers compile cleanly.

python benchmarks/gen_es.py [--operators 2000] [--library]
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LIMIT = 10  # Seconds, for 2,000 operators.
PER_HEADER = 16
WARNINGS = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
TYPES = ['"T"', "TensorType({DT_FLOAT, DT_FLOAT16, DT_INT32})", "TensorType::RealNumberType()"]
DEFAULTS = {
    "Int": "-1",
    "Float": "1e-5f",
    "Bool": "false",
    "String": '"NCHW"',
    "Type": "DT_FLOAT",
    "Tensor": "Tensor()",
    "ListInt": "{1, 1, 1, 1}",
    "ListFloat": "{0.5}",
    "ListBool": "{}",
    "ListString": '{"a", "b"}',
    "ListType": "{DT_INT8}",
    "ListListInt": "{{}, {}}",
}


def block(number: int) -> str:
    rng = random.Random(number)
    inputs = rng.choices(["", "OPTIONAL_", "DYNAMIC_"], [6, 2, 1], k=rng.randint(0, 6))
    outputs = rng.choices(["", "DYNAMIC_"], [8, 1], k=rng.randint(0, 3))
    clauses = [
        *(f"{arity}INPUT(x{n}, {rng.choice(TYPES)})" for n, arity in enumerate(inputs)),
        *(f"{arity}OUTPUT(y{n}, {rng.choice(TYPES)})" for n, arity in enumerate(outputs)),
        *rng.choices([[], ["GRAPH(body)"], ["DYNAMIC_GRAPH(bodies)"]], [20, 1, 1])[0],
    ]
    for n, (kind, default) in enumerate(rng.sample(list(DEFAULTS.items()), rng.randint(0, 5))):
        optional = rng.random() < 0.8
        clauses.append(
            f"ATTR(a{n}, {kind}, {default})" if optional else f"REQUIRED_ATTR(a{n}, {kind})"
        )
    comment = f"/**\n * @brief Operator {number}.\n" + " * A line about one of its ports.\n" * 20
    lines = [f"REG_OP(Op{number})", *clauses, f"OP_END_FACTORY_REG(Op{number})"]
    return f"{comment} */\n" + "\n    .".join(lines) + "\n\n"


def timed(label: str, *command: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - start
    print(f"{label:<24} {seconds:5.1f} s")
    return seconds


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operators", type=int, default=2000)
    parser.add_argument("--library", action="store_true", help="compile the library too")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        headers, out = Path(scratch, "headers"), Path(scratch, "out")
        headers.mkdir()
        for first in range(0, options.operators, PER_HEADER):
            numbers = range(first, min(first + PER_HEADER, options.operators))
            (headers / f"ops{first}.h").write_text("".join(map(block, numbers)))
        milliner = Path(sys.executable).with_name("milliner")
        seconds = timed("generate", milliner, "gen-es", headers, "--module", "big", "-o", out)
        c, cpp = ["cc", "-std=c99", *WARNINGS], ["c++", "-std=c++17", *WARNINGS]
        include = out / "include/es_big"
        timed("check the C header", *c, "-fsyntax-only", "-xc", include / "es_big_ops_c.h")
        timed("check the C++ header", *cpp, "-fsyntax-only", "-xc++", include / "es_big_ops.h")
        timed("import the Python module", sys.executable, out / "python/es_big/__init__.py")
        if options.library:
            timed("compile the library", *cpp, "-c", out / "es_big.cpp", "-o", out / "big.o")
    return seconds > LIMIT * max(options.operators / 2000, 1)


if __name__ == "__main__":
    sys.exit(main())
