PYTHON ?= python3
BASE ?= HEAD
BIN := .venv/bin
SOURCES := $(sort $(shell find dialects frontend lowering package pipeline -type f -not -name '*.pyc'))

# The tests start hundreds of processes, and each would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install test test-torch test-tensorflow lint lit pytest installed demo peers bench replay conformance clean

install: .venv/installed

test: lint lit pytest installed

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy -p milliner

lit: install
	$(BIN)/lit --succinct --verbose test examples

pytest: install
	$(BIN)/pytest -n auto --dist worksteal -rs

# The CMake tests again, from a wheel: only that shows whether its data files are all there.
installed: install
	rm -rf build/installed build/lib
	$(BIN)/pip install --quiet --no-deps --ignore-installed --no-warn-script-location --prefix build/installed .
	PYTHONPATH="$$(echo $$PWD/build/installed/lib/*/site-packages)" \
	  MILLINER="$$PWD/build/installed/bin/milliner" $(BIN)/pytest -n auto test/frontend/generator/test_cmake.py

# The tests that need PyTorch, which `make test` leaves out.
test-torch: install
	$(BIN)/pip install --quiet --no-compile torch==2.13.0
	$(BIN)/pytest -n auto test/frontend/pytorch

# TensorFlow goes into an environment of its own, on top of .venv, which it leaves as it is.
test-tensorflow: install
	$(BIN)/python -m venv --without-pip build/tensorflow
	echo "import site; site.addsitedir('$$(echo $$PWD/.venv/lib/*/site-packages)')" \
	  > "$$(echo build/tensorflow/lib/*/site-packages)/base.pth"
	$(BIN)/python -c 'import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; '\
	'print(*project["optional-dependencies"]["tensorflow"], sep="\n")' > build/tensorflow/extra.txt
	build/tensorflow/bin/python -m pip install --quiet --no-compile -r build/tensorflow/extra.txt
	build/tensorflow/bin/python -m pytest test/frontend/tensorflow

demo: install
	$(BIN)/python examples/demo.py

peers: install
	$(BIN)/pip install --quiet --editable '.[peers,export]' --config-settings editable_mode=strict
	$(BIN)/pip uninstall --quiet --yes openvino-telemetry

bench: peers
	$(BIN)/python benchmarks/models.py --all build/models --write docs/performance.md
	$(BIN)/python benchmarks/open_sizes.py build/models
	$(BIN)/python benchmarks/precision.py build/models
	$(BIN)/python benchmarks/pytorch.py build/models
	$(BIN)/python benchmarks/generation.py build/models
	$(BIN)/python benchmarks/trees.py build/trees
	$(BIN)/python benchmarks/upstream.py
	$(BIN)/python benchmarks/pipelines.py
	$(BIN)/python benchmarks/attention.py
	$(BIN)/python benchmarks/reductions.py
	$(BIN)/python benchmarks/compile_time.py build/models

# Only a full replay needs PyTorch, to export the models that build/models lacks.
replay: $(if $(ONLY),install,peers)
	$(BIN)/pip install --quiet --quiet huggingface_hub
	set -f; PYTHONPATH=benchmarks:test $(BIN)/python -m replay --base '$(BASE)' --only $(ONLY) --targets $(TARGETS)

conformance: install
	PYTHONPATH=test $(BIN)/python -m support.conformance --page docs/conformance.md

clean:
	rm -rf .venv build out

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# A strict editable install links each file by name, so it is redone when the list changes.
.venv/installed: pyproject.toml .venv/sources
	$(BIN)/pip install --quiet --editable '.[test]' --config-settings editable_mode=strict
	@touch $@

.venv/sources: FORCE | $(BIN)/pip
	@echo $(SOURCES) | cmp -s - $@ || echo $(SOURCES) > $@

FORCE:
