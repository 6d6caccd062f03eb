"""Streams a conversation with a model that was trained on ChatML, such as SmolLM2 or Qwen.

    milliner compile model.onnx --state 'past_key_values.*=present.*' --output 'logits[:, -1]'
    python chat.py model.hat tokenizer.json

Each line of input is a turn. The state holds the whole conversation, so no token is read twice.
"""

import argparse
import sys
from collections.abc import Iterator

import numpy as np
from tokenizers import Tokenizer

import milliner

TURN = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
END = "<|im_end|>"


def sample(logits: np.ndarray, temperature: float, random: np.random.Generator) -> int:
    """The greatest of the logits plus Gumbel noise is a draw from their softmax."""
    return int(np.argmax(logits + temperature * random.gumbel(size=len(logits))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("package", help="the model's .hat file")
    parser.add_argument("tokenizer", help="its tokenizer.json")
    parser.add_argument("--temperature", type=float, default=0.3, help="0 takes the likeliest")
    parser.add_argument("--longest", type=int, default=512, help="the most tokens in an answer")
    parser.add_argument("--capacity", type=int, default=8192, help="and in the conversation")
    options = parser.parse_args()
    model, tokenizer = milliner.load(options.package).model, Tokenizer.from_file(options.tokenizer)
    if hasattr(tokenizer, "compile"):  # From version 1 on, a tokenizer must be.
        tokenizer = tokenizer.compile()
    state, random = model.new_state(1, options.capacity), np.random.default_rng()

    def answer(ids: list[int]) -> Iterator[int]:
        for count in range(options.longest + 1):
            if (total := state.length + len(ids)) > options.capacity:
                sys.exit("\nThe conversation is full. Give it a larger --capacity.")
            logits = model(state, np.array([ids]), np.ones((1, total), np.int64))
            ids = [sample(logits[0], options.temperature, random)]
            if ids[0] == tokenizer.token_to_id(END) or count == options.longest:
                return
            yield ids[0]

    for line in sys.stdin:
        text = (f"{END}\n" if state.length else "") + TURN.format(line.strip())
        tokens, shown = [], ""
        for token in answer(tokenizer.encode(text, add_special_tokens=False).ids):
            tokens.append(token)
            whole = tokenizer.decode(tokens).rstrip(
                "\ufffd"
            )  # A character may take several tokens.
            print(whole[len(shown) :], end="", flush=True)
            shown = whole
        print()


if __name__ == "__main__":
    main()
