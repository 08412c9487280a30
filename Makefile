PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev
BIN := $(VENV)/bin
BENCH_VENV := .venv-bench

.PHONY: install fit test lint docs bench gpu-check

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$(EXTRAS)]"
	touch $@

fit: install
	$(BIN)/ddm-engine fit --device cpu

test: install
	$(BIN)/python -m pytest -q

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PYTHONPATH=src $(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# Runs the examples in the README and the docs.
docs: install
	PATH="$(abspath $(BIN)):$$PATH" python .ci/examples.py README.md docs/*.md

# The peers need Python 3.12: make bench PYTHON=python3.12
bench:
	$(MAKE) install VENV=$(BENCH_VENV) EXTRAS=bench
	$(BENCH_VENV)/bin/python benchmarks/peers.py

# Installs nothing, so it runs offline. $(PYTHON) needs the dependencies, pytest and numba-cuda.
gpu-check: export PYTHONPATH := $(CURDIR)/src$(if $(PYTHONPATH),:$(PYTHONPATH))
gpu-check:
	$(PYTHON) -m ddm_engine fit --device cuda --method simulated
	$(PYTHON) -m pytest -q -p no:cacheprovider tests/test_gpu.py
	$(PYTHON) benchmarks/gpu.py
