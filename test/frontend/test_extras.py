import sys

from milliner.tools.cli import main


def test_without_pytorch_the_error_gives_the_install_command(monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(sys.modules, "torch", None)
    (file := tmp_path / "model.pt2").touch()
    assert main(["compile", str(file)]) == 1
    assert "pip install '.[torch]'" in capsys.readouterr().err
