PYTHON ?= python3
BIN := .venv/bin
# Threads that spin while they wait would starve the other process.
IN_TWO := OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest -n 2 --dist loadfile

.PHONY: setup demo test test-fast test-cluster test-gpu test-lowest bench lint

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/swacal train digits

test: setup
	$(IN_TWO) -m 'not cluster'

test-fast: setup
	$(IN_TWO) -m 'not cluster and not ray and not slow'

test-cluster: setup
	PATH="$(CURDIR)/.tools/minio/bin:$$PATH" $(BIN)/pytest -m cluster

test-gpu:
	$(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)) tests/on_gpu.py

test-lowest: setup
	$(BIN)/python tests/at_lower_bounds.py .tools/lowest

bench: setup
	$(BIN)/python -m benchmarks.table

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
