from test_docs import ROOT, run_python, script_of


def test_the_examples_run(tmp_path):
    (script := tmp_path / "page.py").write_text(script_of(ROOT / "docs" / "pytorch.md"))
    run_python(script, tmp_path)
