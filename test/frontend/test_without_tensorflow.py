"""What holds for TensorFlow's files whether or not it is installed."""

import onnx
import pytest
from support.onnx_models import model_of

from milliner.tools.cli import main


@pytest.mark.parametrize("name", ["model.keras", "frozen.pb", "saved/saved_model.pb"])
def test_the_error_gives_the_install_command(tmp_path, monkeypatch, capsys, name):
    monkeypatch.setattr("milliner.tensorflow.find_spec", lambda name: None)
    (tmp_path / "saved").mkdir()
    (tmp_path / name).write_bytes(b"\x0a\x00")
    assert main(["compile", str(tmp_path / name.partition("/")[0]), "-o", str(tmp_path)]) == 1
    assert "pip install '.[tensorflow]'" in " ".join(capsys.readouterr().err.split())


def test_an_onnx_model_may_be_a_pb_file(tmp_path):
    onnx.save(model_of("g (float[2] x) => (float[2] y) { y = Neg(x) }"), tmp_path / "negate.pb")
    assert not main(["compile", str(tmp_path / "negate.pb"), "-o", str(tmp_path)])
    assert (tmp_path / "negate.hat").exists()
