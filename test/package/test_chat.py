"""The examples that generate text, on a tiny decoder and a tokenizer of letters."""

import re
import shlex
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import onnx
import pytest
from support.bindings import cargo, pip, python_with_only_numpy
from support.grouped_decoders import WORDS, decoder, likeliest
from support.packages import STRICT, run, tool
from tokenizers import Tokenizer, decoders, models

EXAMPLES = Path(__file__).parents[2] / "examples"
CHAT = EXAMPLES / "chat"


def command_in(source):
    """The arguments with which its comment compiles the model."""
    text = re.sub(r"\\\n(//!)?", "", (EXAMPLES / source).read_text())
    return shlex.split(re.search("milliner (compile .*)", text)[1])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Built as the C program's comment says, and with both bindings."""
    folder, source = tmp_path_factory.mktemp("chat"), (CHAT / "generate.c").read_text()
    onnx.save(decoder(), folder / "model.onnx")
    (folder / "generate.c").write_text(source)
    _, compile_c, _ = map(shlex.split, re.findall(r"^//     (.*)", source, re.M))
    flags = *command_in("chat/generate.c"), "--bindings=python", "--bindings=rust"
    run(Path(sys.executable).with_name("milliner"), *flags, cwd=folder)
    run(tool(compile_c[0]), *compile_c[1:], "-std=c99", *STRICT, cwd=folder)
    return folder


def check(generate, refusal):
    ids = [1, 9, 4]
    for _ in range(8):
        ids.append(likeliest(ids))
    assert [*map(int, generate(8, *ids[:3]).stdout.split())] == ids[3:]
    refused = generate(8, WORDS, check=False)
    assert refused.returncode == 1 and refusal in refused.stderr


def test_the_c_program_continues_a_prompt(folder):
    check(partial(run, folder / "generate", cwd=folder), "not in the vocabulary")


def test_the_python_bindings_continue_a_prompt(folder, tmp_path):
    added = {*command_in("python/generate.py")} ^ {*command_in("chat/generate.c")}
    assert added == {"--bindings", "python"}
    pip("install", folder / "out" / "python", "--no-compile", "--target", tmp_path)
    script = EXAMPLES / "python" / "generate.py"
    check(partial(python_with_only_numpy, tmp_path, script), "input is out of range")


def test_the_rust_bindings_continue_a_prompt(folder):
    added = {*command_in("rust/src/main.rs")} ^ {*command_in("chat/generate.c")}
    assert added == {"--bindings", "rust"}
    shutil.copytree(EXAMPLES / "rust", folder, dirs_exist_ok=True)
    check(partial(cargo, "run", cwd=folder), "input is out of range")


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
