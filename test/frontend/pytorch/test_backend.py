import warnings

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from milliner.package.call import GraphFunction
from milliner.pytorch import backend
from milliner.pytorch.weights import Watch

pytestmark = pytest.mark.filterwarnings("error::milliner.pytorch.backend.FallbackWarning")


@pytest.fixture(autouse=True)
def builds(monkeypatch):
    """For each library that is built, how many arguments became constants."""
    counts, build = [], backend.Compiled
    monkeypatch.setattr(backend, "Compiled", lambda *a: counts.append(len(a[2])) or build(*a))
    backend._warn.cache_clear()
    torch.manual_seed(0)
    with torch.no_grad():
        yield counts


def test_it_sees_changed_weights_and_stops_rebuilding(builds):
    model, x = nn.Linear(4, 3), torch.randn(2, 4)
    fast = torch.compile(model, backend="milliner")
    changes = [
        lambda: None,
        lambda: model.weight.data.mul_(1),
        lambda: model.bias.data.add_(1),
        lambda: model.load_state_dict(nn.Linear(4, 3).state_dict()),
        lambda: setattr(model, "weight", nn.Parameter(torch.randn(3, 4))),
    ]
    for change in changes:
        change()
        assert_close(fast(x), model(x))
    assert builds == [2, 2, 0]


def test_each_way_to_write_a_weight_is_seen_by_each_watch(tmp_path):
    torch.save(torch.zeros(100), tmp_path / "weight.pt")
    mapped = torch.load(tmp_path / "weight.pt", mmap=True)
    owned, lent = torch.zeros(100), torch.zeros(100).numpy()
    with torch.inference_mode():
        unversioned = torch.zeros(100)
    for tensor, write in [
        (owned, lambda: owned[7].add_(1)),
        (owned, lambda: owned.data[7].add_(1)),
        (owned, lambda: owned.numpy().put(7, 9)),
        (mapped, lambda: mapped.data[7].add_(1)),
        (unversioned, torch.inference_mode()(lambda: unversioned[7].add_(1))),
        (torch.from_numpy(lent), lambda: lent.fill(1)),
    ]:
        watches = Watch(tensor), Watch(tensor)
        assert all(each.still_is(tensor) for each in watches)
        write()
        assert not any(each.still_is(tensor) for each in watches)


def test_it_takes_any_strides_and_copies_no_dense_tensor(monkeypatch):
    passed, call = [], GraphFunction._call

    def spy(function, arrays, named):
        passed.extend([*arrays, result := call(function, arrays, named)])
        return result

    def model(a, b, c, d):
        return a * b + c + d

    monkeypatch.setattr(GraphFunction, "_call", spy)
    args = (
        torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last),
        torch.randn(5, 4).T.bfloat16(),
        torch.randn(11)[1::2],
        torch.randn(1).expand(4, 5),
    )
    y, expected = torch.compile(model, backend="milliner")(*args), model(*args)
    assert_close(y, expected, check_stride=True)
    shared = [a.ctypes.data == b.data_ptr() for a, b in zip(passed, (*args, y), strict=True)]
    assert shared == [True, True, False, False, True]


def test_writes_and_shared_memory_are_as_in_pytorch():
    def model(x):
        y = x.add_(1) * 2
        return y, y[0], x.T

    y, row, turned = torch.compile(model, backend="milliner")(x := torch.zeros(2, 3))
    row.zero_()
    assert y.tolist() == [[0] * 3, [2] * 3] and x.eq(1).all() and turned.data_ptr() == x.data_ptr()


def test_one_library_serves_all_sizes_and_numbers(builds):
    def model(x, n, shift, gain):
        return x[:, :n].softmax(1) * gain + shift, x.shape[0] * n

    fast = torch.compile(model, backend="milliner", dynamic=True)
    for args in (torch.randn(5, 9), 3, -2, 1.5), (torch.randn(7, 6), 4, 8, 2.5):
        assert_close(fast(*args), model(*args))
    assert len(builds) == 1


def test_the_fused_layers_of_pytorch_compile():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, norm_first=True).eval()
    x, hidden = torch.randn(2, 3, 8), torch.tensor([[False, False, True], [False] * 3])

    def model(x, hidden):
        y = layer(x, src_key_padding_mask=hidden)
        return layer.self_attn(y, y, y, need_weights=False)[0]

    assert_close(torch.compile(model, backend="milliner")(x, hidden), model(x, hidden))


def test_a_bad_index_raises_what_pytorch_raises():
    fast = torch.compile(nn.Sequential(nn.Embedding(4, 2)), backend="milliner")
    with pytest.raises(IndexError):
        fast(torch.tensor([4]))
    assert fast(torch.tensor([3])).shape == (1, 2)


def warned(function):
    with warnings.catch_warnings(record=True, action="always") as caught:
        function()
    return [str(each.message) for each in caught if each.category is backend.FallbackWarning]


def test_what_it_cannot_compile_runs_in_pytorch_with_one_warning():
    fast, x = torch.compile(lambda x: x.lgamma() + 1, backend="milliner"), torch.rand(3)
    (message,) = warned(lambda: [assert_close(fast(x), x.lgamma() + 1) for _ in range(2)])
    assert "aten.lgamma.default in test_backend.py:" in message


def test_what_needs_gradients_runs_in_pytorch_with_one_warning():
    fast = torch.compile(lambda x: (x * x).sum(), backend="milliner")
    xs = [torch.ones(n, requires_grad=True) for n in (2, 3)]
    with torch.enable_grad():
        (message,) = warned(lambda: [fast(x).backward() for x in xs])
    assert "gradients" in message and xs[1].grad.tolist() == [2, 2, 2]
