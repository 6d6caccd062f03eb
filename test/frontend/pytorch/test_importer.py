import json
import zipfile

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

import milliner
from milliner.tools.cli import main


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.mix, self.head = nn.LayerNorm(32), nn.Linear(32, 32), nn.Linear(32, 8)

    def forward(self, x, gain=1.0):
        h = self.mix(self.norm(x))[:, None]
        h = nn.functional.scaled_dot_product_attention(h, h, h, is_causal=True)[:, 0]
        return {"logits": self.head(h) * gain, "hidden": (h, None)}


class Of(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


@pytest.fixture(scope="module")
def block():
    torch.manual_seed(0)
    return Block().eval().requires_grad_(False)


@pytest.fixture(scope="module")
def exported(block):
    shapes = {"x": {0: Dim("batch"), 1: Dim("tokens", max=64)}, "gain": None}
    return torch.export.export(
        block, (torch.randn(2, 5, 32),), {"gain": 2.0}, dynamic_shapes=shapes
    )


@pytest.fixture(scope="module")
def graph(exported):
    return milliner.from_torch(exported)


@pytest.fixture(scope="module")
def saved(exported, tmp_path_factory):
    torch.export.save(exported, file := tmp_path_factory.mktemp("saved") / "block.pt2")
    return file


def test_names_and_sizes_come_from_the_module(graph):
    assert repr(graph).endswith(
        "(x: float32[batch, tokens, 32]) -> "
        "(logits: float32[batch, tokens, 8], hidden_0: float32[batch, tokens, 32])>"
    )
    with pytest.raises(milliner.InputError, match="tokens"):
        graph.evaluate(np.zeros((1, 65, 32), np.float32))


def test_layers_stay_whole(graph):
    counts = [str(graph).count(f'"es.{x}"') for x in ("attention", "layer_norm", "matmul")]
    assert counts == [1, 1, 2]


def test_a_file_compiles_and_its_profile_names_modules_and_lines(block, saved, tmp_path, capsys):
    flags = ["--dim=x_0=1", "--output=logits[:, -1]", "--profile"]
    assert not main(["compile", str(saved), "-o", str(tmp_path), *flags])
    x = torch.randn(1, 7, 32)
    actual = milliner.load(tmp_path / "block.hat").block(x.numpy())
    np.testing.assert_allclose(actual, block(x, 2.0)["logits"][:, -1], atol=1e-5)
    line = Block.forward.__code__.co_firstlineno + 1
    assert f"mix (test_importer.py:{line})" in (tmp_path / "block.hat").read_text()


def test_quantisation_keeps_a_module_by_its_name(graph):
    x = np.random.default_rng(0).standard_normal((2, 9, 32), np.float32)
    exact = graph.evaluate(x)[0]
    rounded = milliner.quantize(graph, "int8").evaluate(x)[0]
    assert 1e-5 < abs(rounded - exact).max() < 0.05
    kept = milliner.quantize(graph, "int8", keep=["mix *", "head *"]).evaluate(x)[0]
    np.testing.assert_allclose(kept, exact, atol=1e-5)


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x, past):
        self.calls += 1
        present = torch.cat([past, x])
        return {"y": present.sum(0) * self.calls, "present": present}


def test_a_cache_and_a_buffer_become_state():
    shapes, args = [{0: Dim("new")}, {0: Dim("seen")}], (torch.ones(2, 3), torch.ones(4, 3))
    graph = milliner.from_torch(Remembering(), args, None, shapes, state={"past": "present"})
    state = (step := milliner.jit(graph)).new_state(capacity=8)
    assert [step(state, np.ones((n, 3), np.float32))[0] for n in (1, 2, 1)] == [1, 6, 12]


def test_what_the_trace_assumed_of_sizes_is_tested():
    module = Of(lambda x, y: x[::2] + y[1:] if x.shape[0] % 4 == 0 else x)
    args = torch.ones(8), torch.ones(5)
    graph = milliner.from_torch(module, args, None, [{0: Dim.DYNAMIC}, {0: Dim.DYNAMIC}])
    assert graph.evaluate(np.ones(12, np.float32), np.ones(7, np.float32)).tolist() == [2] * 6
    with pytest.raises(milliner.InputError, match="traced where"):
        graph.evaluate(np.ones(6, np.float32), np.ones(4, np.float32))


def test_a_derived_size_and_an_input_that_is_written():
    module = Of(lambda x: x.mul_(2).view(-1, 2).sum(1))
    graph = milliner.from_torch(module, torch.ones(6), None, [{0: 2 * Dim("n")}])
    assert [each.name for each in graph.outputs] == ["x_out", "output"]
    assert graph.evaluate(np.arange(4, dtype=np.float32))[1].tolist() == [2, 10]


def test_a_negative_row_of_an_embedding_is_an_error():
    graph = milliner.from_torch(nn.Embedding(4, 2), torch.tensor([1]))
    with pytest.raises(milliner.MillinerError, match="range"):
        graph.evaluate(np.array([-1]))


class Special(nn.Module):
    def forward(self, x):
        return torch.lgamma(x) + torch.digamma(x)


def test_an_error_lists_each_operator_with_its_module_and_line():
    with pytest.raises(milliner.UnsupportedError) as caught:
        milliner.from_torch(nn.Sequential(nn.ReLU(), Special()), torch.ones(3))
    place = f"1 (test_importer.py:{Special.forward.__code__.co_firstlineno + 1})"
    for name in "lgamma", "digamma":
        assert f"aten.{name}.default in {place}" in str(caught.value)


def test_bad_requests_say_what_to_do(block, exported):
    for args, options, message in [
        ((block,), {}, "needs example inputs"),
        ((block, torch.ones(3)), {}, "cannot trace"),
        ((exported, torch.ones(3)), {}, "exported already"),
        ((3,), {}, "expected a Module"),
        ((exported,), {"dims": {"tokens": 65}}, "exported to be from 0 to 64"),
        ((nn.BatchNorm1d(2), torch.ones(3, 2)), {}, r"call eval\(\)"),
        ((nn.Dropout(), torch.ones(3)), {}, r"call eval\(\)"),
        (("absent.pt2",), {}, "absent.pt2: cannot read it"),
        ((__file__,), {}, "not a program that torch.export.save wrote"),
    ]:
        with pytest.raises(milliner.MillinerError, match=message):
            milliner.from_torch(*args, **options)


def altered(saved, folder, suffix, change):
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(folder / "new.pt2", "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith(suffix) else old.read(name))
    return folder / "new.pt2"


@pytest.mark.parametrize(
    ("suffix", "old", "new"),
    [
        ("weights_config.json", '"use_pickle": false', '"use_pickle": true'),
        ("models/model.json", "Symbol(", "print("),
        ("models/model.json", "torch.ops.aten.linear.default", "torch.load"),
        ("models/model.json", '"name": "x"', f'"name": {json.dumps("x=print()")}'),
    ],
)
def test_a_file_that_could_run_code_is_refused(saved, tmp_path, suffix, old, new):
    file = altered(saved, tmp_path, suffix, lambda data: data.decode().replace(old, new))
    with pytest.raises(milliner.MillinerError, match=r"could (be|run) code"):
        milliner.from_torch(file)


def test_the_pickled_examples_in_a_file_are_not_read(saved, tmp_path):
    file = altered(saved, tmp_path, "sample_inputs/model.pt", lambda data: b"no pickle")
    assert [each.name for each in milliner.from_torch(file).outputs] == ["logits", "hidden_0"]
