PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock

.PHONY: demo test test-all lint bench docs lock

demo: .venv/.run
	$(BIN)/chainsweep run config/quickstart.yaml

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 -m "not slow and not slurm"

test-all: .venv/.dev
	$(BIN)/pytest --numprocesses 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python benchmarks/run.py

docs: .venv/.run
	$(BIN)/python docs/generate.py

lock: $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml requirements.lock | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml requirements.lock | $(BIN)/python
	$(PIP) --editable ".[$*]"
	touch $@
