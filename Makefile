PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-fast test-cluster lint

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/swacal train digits

test: setup
	$(BIN)/pytest -m 'not cluster'

test-fast: setup
	$(BIN)/pytest -m 'not cluster and not ray'

test-cluster: setup
	PATH="$(CURDIR)/.tools/minio/bin:$$PATH" $(BIN)/pytest -m cluster

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
