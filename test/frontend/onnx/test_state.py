"""Decoders with `state` and `outputs`, against ONNX Runtime, and the commands on them."""

import re

import numpy as np
import onnx
import pytest
from support.decoders import FORMS, ROOM, STATE, conversation, decoder
from support.graphs import normal
from support.onnx_models import model_of

import milliner as acc
from milliner.dialects.interface import Parameter, Usage
from milliner.importing.selection import suggested_flags
from milliner.pipeline import Pipeline
from milliner.tools.cli import main

LAST = ["logits[:, -1]"]
SUMS = """sums (float[n, 2] x, float[past, 2] past_x, float[2] h) =>
  (float[2] y, float[next, 2] present_x, float[2] hn) {
  present_x = Concat<axis = 0>(past_x, x) total = ReduceSum<keepdims = 0>(present_x, axes)
  hn = Add(h, total) y = Neg(hn) }"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    package, folder = acc.Package(), tmp_path_factory.mktemp("decoders")
    for form in FORMS:
        package.add(acc.from_onnx(decoder(form), state=STATE, outputs=LAST), base_name=form)
    package.build("decoders", acc.Package.Format.HAT_DYNAMIC, output_dir=folder)
    return acc.load(folder / "decoders.hat")


def new_state(library, form, batch):
    return library[form].new_state(batch=batch, **{} if form == "scatter" else {"capacity": ROOM})


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("form", FORMS)
def test_prompts_and_tokens_give_onnx_runtimes_logits(library, form, batch):
    state = new_state(library, form, batch)
    for inputs, logits in conversation(form, batch):
        found = library[form](state, **inputs)
        np.testing.assert_allclose(found, logits[:, -1], rtol=1e-4, atol=1e-5)
    assert state.length == (0 if form == "scatter" else 11)


@pytest.mark.parametrize("form", FORMS)
def test_a_bad_token_leaves_the_state_as_it_was(library, form):
    state = new_state(library, form, 3)
    for inputs, logits in conversation(form, 3, (4, 2)):
        before, wrong = state.arrays(), inputs["ids"].copy()
        wrong[-1, -1] = 99
        with pytest.raises(acc.CallError, match="out of range"):
            library[form](state, **inputs | {"ids": wrong})
        np.testing.assert_equal(state.arrays(), before)
        found = library[form](state, **inputs)
        np.testing.assert_allclose(found, logits[:, -1], rtol=1e-4, atol=1e-5)


def test_the_branch_for_an_empty_cache_refuses_another(library):
    state, (first, second) = new_state(library, "merged", 1), conversation("merged", 1, (1, 1))
    library.merged(state, **first[0])
    with pytest.raises(acc.CallError, match="ignores the state, so that must be empty"):
        library.merged(state, **second[0] | {"use_cache": np.array([False])})
    assert state.length == 1


@pytest.mark.parametrize("form", FORMS)
def test_no_form_copies_its_cache_or_computes_logits_that_nothing_reads(form):
    graph = acc.from_onnx(decoder(form), state=STATE, outputs=LAST)
    text = Pipeline().until("es-place-state").run(graph).text()
    assert (
        re.findall(r'update = "(\w+)"', text) == ["scatter" if form == "scatter" else "append"] * 2
    )
    assert not re.search(r'"es.concat".*x4xf32', text)
    assert text.count('"es.attention"') == (2 if form == "merged" else 1)
    assert "?x?x11xf32" not in text


def test_any_value_can_be_an_output_and_the_rest_is_dropped():
    model = model_of("m (float[3, 4] x) => (float[3, 4] y) { a = Neg(x) y = local.Unknown(a) }")
    graph, x = acc.from_onnx(model, outputs=["a[..., None, ::-2]", "a", "x[-1, 1:]"]), normal(3, 4)
    assert [each.name for each in graph.outputs] == ["a", "a_out", "x_out"]
    np.testing.assert_equal(graph.evaluate(x), (-x[..., None, ::-2], -x, x[-1, 1:]))


def test_a_next_value_stays_an_output_if_it_is_asked_for():
    graph = acc.from_onnx(decoder("concat"), state=STATE, outputs=["present.key"])
    assert [each.name for each in (*graph.inputs, *graph.outputs)] == ["ids", "mask", "present.key"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": {"cache.*": "present.*"}}, "no input matches .*'ids', 'mask', 'past.key'"),
        ({"state": {"past": "present"}}, "no input is named 'past'; the inputs are 'ids'"),
        ({"state": {"past.*": "next.*"}}, "'next.key', to follow .* 'logits', 'present.key'"),
        ({"state": {"past.*": "present.key"}}, r"the same number of '\*'"),
        ({"state": STATE | {"past.key": "k"}}, "both 'present.key' and 'k' are to follow"),
        ({"state": {"ids": "logits"}}, r"'ids' is int64\[batch, tokens\] before a call, and float"),
        ({"state": STATE, "dims": {"past": 3, "tokens": 1}}, "grow along an axis that stays open"),
        ({"state": STATE, "dims": {"past": (1, 9)}}, "starts empty, so past must be able to be 0"),
        ({"state": ["past.key"]}, "must map names of inputs"),
        ({"outputs": ["logit"]}, "no value is named 'logit'; the outputs are 'logits', 'present"),
        ({"outputs": ["norned[0]"]}, "other values include 'normed'"),
        ({"outputs": ["logits[:, n]"]}, "must be integers, slices"),
        ({"outputs": ["logits[0.5]"]}, "an index is an integer"),
        ({"outputs": ["logits[0, 0, 11]"]}, r"logits\[0, 0, 11\].*out of range for an axis of 11"),
        ({"outputs": "logits"}, "a list of one or more names"),
    ],
)
def test_a_wrong_name_is_refused_with_those_that_exist(options, message):
    with pytest.raises(acc.InputError, match=message):
        acc.from_onnx(decoder("concat"), **options)


@pytest.mark.parametrize(
    ("inputs", "outputs", "flags"),
    [
        (
            "ids past_key_values.0.key past_key_values.0.value",
            "logits present.0.key present.0.value",
            "--state 'past_key_values.*=present.*'",
        ),
        ("past_0 past_1", "present_0 present_1", "--state 'past_*=present_*'"),
        ("input state sr", "output stateN", "--state state=stateN"),
        ("x h0 c0", "y hn cn", "--state h0=hn --state c0=cn"),
        ("cache_in", "cache_out", "--state cache_in=cache_out"),
        ("input input_1 hidden_states", "output output_1 last_hidden_state", ""),
    ],
)
def test_names_suggest_a_state(inputs, outputs, flags):
    def parameters(names):
        return [Parameter(name, acc.ScalarType.float32, Usage.input) for name in names.split()]

    assert suggested_flags(parameters(inputs), parameters(outputs)) == flags


def test_the_commands(tmp_path, monkeypatch, capsys):
    def milliner(command, status=0):
        assert main(command.split()) == status
        return "".join(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    onnx.save(model_of(SUMS, axes=[0]), "m.onnx")
    np.save("x.npy", np.float32([[1, 2], [3, 4]]))
    flags = "--state past_x=present_x --state h=hn"
    assert f"add {flags}\n" in milliner("compile m.onnx")
    assert "expected INPUT=OUTPUT" in _refusal(milliner, capsys, "compile m.onnx --state h")
    assert "add --state" not in milliner(f"compile m.onnx {flags} --output y[1] --profile")
    listing = milliner("inspect m.hat")
    assert "past_x: float32[capacity, 2], grows along axis 0" in listing
    assert "from past to n + past" in listing
    name = next(iter(acc.load("m.hat")))
    assert milliner(f"run m.hat x.npy -f {name}").endswith("\n-6.0\n")
    assert "append" in milliner("bench m.hat --dim n=3 --dim past=50 --seconds 0")
    assert "is full" in milliner("bench m.hat --dim n=3 --dim capacity=2 --seconds 0", 1)
    assert "append(%past_x" in milliner(f"inspect --graph m.onnx {flags} --only y[1]")
    assert "agrees" in milliner(f"verify m.onnx {flags}")
    assert "cannot be tuned" in milliner(f"compile m.onnx {flags} --tune 1", 1)
    assert "no place yet" in milliner(f"compile m.onnx {flags} --disable es-place-state", 1)


def _refusal(milliner, capsys, command):
    with pytest.raises(SystemExit, match="1"):
        milliner(command)
    return capsys.readouterr().err
