"""Continues a prompt with the likeliest tokens. The arguments are how many, and the prompt's ids.

    milliner compile model.onnx --state 'past_key_values.*=present.*' --output 'logits[:, -1]' \
        --bindings python -o out
    pip install out/python
    python generate.py 20 1 9 4

Only the first command needs Milliner.
"""

import sys

import model
import numpy as np


def main(count: int, *prompt: int) -> None:
    state, new = model.model.new_state(1, capacity=len(prompt) + count), [*prompt]
    for _ in range(count):  # The first call takes the whole prompt, and each later one a token.
        mask = np.ones((1, state.length + len(new)), np.int64)
        logits = model.model(state, np.array([new], np.int64), mask)
        new = [int(logits.argmax())]
        print(*new, flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3 or not all(map(str.isdecimal, sys.argv[1:])):
        sys.exit("usage: generate.py COUNT TOKEN_ID...")
    try:
        main(*map(int, sys.argv[1:]))
    except model.MillinerError as error:
        sys.exit(str(error))
