"""examples/chat, on a tiny decoder and a tokenizer of letters."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.grouped_decoders import DEPTH, SHARED, WORDS, decoder
from support.onnx_models import run_in_onnxruntime
from support.packages import STRICT, run, tool
from tokenizers import Tokenizer, decoders, models

CHAT = Path(__file__).parents[2] / "examples" / "chat"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Built as the C program's comment says."""
    folder, source = tmp_path_factory.mktemp("chat"), (CHAT / "generate.c").read_text()
    onnx.save(decoder(), folder / "model.onnx")
    (folder / "generate.c").write_text(source)
    compile_model, compile_c, _ = map(shlex.split, re.findall(r"^//     (.*)", source, re.M))
    run(Path(sys.executable).with_name(compile_model[0]), *compile_model[1:], cwd=folder)
    run(tool(compile_c[0]), *compile_c[1:], "-std=c99", *STRICT, cwd=folder)
    return folder


def likeliest(ids):
    """By ONNX Runtime, with no cache."""
    empty = np.zeros((1, SHARED, 0, DEPTH), np.float32)
    inputs = {"input_ids": np.array([ids]), "attention_mask": np.ones((1, len(ids)), np.int64)}
    inputs |= {"past_key_values.0.key": empty, "past_key_values.0.value": empty}
    return int(run_in_onnxruntime(decoder(), inputs)[0][0, -1].argmax())


def test_the_c_program_continues_a_prompt(folder):
    ids = [1, 9, 4]
    for _ in range(8):
        ids.append(likeliest(ids))
    printed = run(folder / "generate", 8, *ids[:3], cwd=folder).stdout
    assert [*map(int, printed.split())] == ids[3:]
    refused = run(folder / "generate", 8, WORDS, cwd=folder, check=False)
    assert refused.returncode == 1 and "not in the vocabulary" in refused.stderr


def test_the_python_program_holds_a_conversation(folder):
    letters = "\n abcdefghiklmnoprstu"
    tokenizer = Tokenizer(models.BPE({letter: n for n, letter in enumerate(letters)}, []))
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tokenizer.decoder = decoders.Fuse()
    tokenizer.save(str(folder / "tokenizer.json"))
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    assert tokenizer.get_vocab_size() == WORDS

    ids, expected, end = [], "", tokenizer.token_to_id("<|im_end|>")
    for turn in "hello", "more":
        text = f"<|im_start|>user\n{turn}<|im_end|>\n<|im_start|>assistant\n"
        start = len(ids := ids + tokenizer.encode("<|im_end|>\n" * bool(ids) + text).ids)
        while len(ids) < start + 6 and (token := likeliest(ids)) != end:
            ids.append(token)
        expected += tokenizer.decode(ids[start:]) + "\n"
    assert expected.strip()

    def chat(*flags):
        command = [sys.executable, CHAT / "chat.py", "out/model.hat", "tokenizer.json", *flags]
        return subprocess.run(
            command, input="hello\nmore\n", text=True, capture_output=True, cwd=folder
        )

    assert chat("--temperature=0", "--longest=6").stdout == expected
    full = chat("--capacity=5")
    assert full.returncode == 1 and "larger --capacity" in full.stderr
