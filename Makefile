PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-fast test-cluster bench lint

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/swacal train digits

test: setup
	$(BIN)/pytest -n 2 --dist loadfile -m 'not cluster'

test-fast: setup
	$(BIN)/pytest -n 2 --dist loadfile -m 'not cluster and not ray and not slow'

test-cluster: setup
	PATH="$(CURDIR)/.tools/minio/bin:$$PATH" $(BIN)/pytest -m cluster

bench: setup
	$(BIN)/python -m benchmarks.loop
	$(BIN)/python -m benchmarks.startup
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.video
	$(BIN)/python -m benchmarks.score
	$(if $(S3),$(BIN)/python -m benchmarks.storage "$(S3)")
	$(if $(CIFAR10),$(BIN)/python -m benchmarks.rate "$(CIFAR10)")
	$(if $(CIFAR10),$(BIN)/python -m benchmarks.checksums "$(CIFAR10)")
	$(if $(CIFAR10),$(BIN)/python -m benchmarks.sweep "$(CIFAR10)" "$$(mktemp -d)")

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
