"""Damage headers at random. The parser may refuse one, with a line, and must do nothing worse.

python -m support.fuzz_headers FIRST_SEED COUNT
"""

import random
import re
import sys
from pathlib import Path

from milliner import InputError
from milliner.dialects.es.prototypes.parser import parse_header, parse_prototype
from milliner.dialects.es.prototypes.printer import text_of
from milliner.generator.render import module_files

INPUTS = Path(__file__).parents[1] / "frontend/generator/Inputs"
BLOCKS = [
    block
    for name in ("ops.h", "odd.h")
    for block in (INPUTS / name).read_text(encoding="utf-8").split("\n\n")
]
PIECES = re.compile(r"\w+|\s+|.", re.DOTALL)
WORDS = sorted({piece for block in BLOCKS for piece in PIECES.findall(block)})
WORDS += ["\\\n", "/*", "*/", "//", "'", 'R"(', "\0", "\r", "\ufeff", "\u2028", "²", "#", "<<", "%"]
WORDS += [
    "9" * 5000,
    "(" * 3000,
    "{" * 3000,
    "-" * 3000,
    "1e999",
    "0x",
    "1/0",
    '"\\x0"',
    '"\\ud800"',
]


def damaged(seed):
    rng = random.Random(seed)
    pieces = PIECES.findall("\n".join(rng.sample(BLOCKS, 2)))
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(pieces))
        pieces[at : at + rng.choice([0, 1, 1, 2])] = rng.choices(WORDS, k=rng.choice([0, 1, 1, 2]))
    return "".join(pieces)


def check(seed):
    """Whether the header was accepted. If so, it prints and reads back, and Python loads it."""
    try:
        prototypes = parse_header(damaged(seed), "f.h").prototypes
    except InputError as error:
        assert re.fullmatch(r"f\.h:[1-9]\d*", error.where), error
        return False
    for each in prototypes:
        assert text_of(parse_prototype(text_of(each))) == text_of(each)
    for path, text in module_files(prototypes, "fuzz").items():
        text.encode()
        if path.suffix == ".py":
            exec(compile(text, path, "exec"), {"__name__": "es_fuzz"})
    return True


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    accepted = 0
    for seed in range(first, first + count):
        try:
            accepted += check(seed)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    print(f"{count} headers, of which {accepted} were accepted")
