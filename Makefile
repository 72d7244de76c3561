PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock

.PHONY: demo papers test test-all lint bench docs lock

demo: $(VENV)/.run
	$(BIN)/snakemake --cores 2

papers: $(VENV)/.run
	$(BIN)/snakemake --cores 2 papers

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not (slow or slurm or gridengine or htcondor or aarch64)"

test-all: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/run.py

docs: $(VENV)/.run
	$(BIN)/python docs/generate.py

lock: $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml requirements.lock | $(BIN)/python
	$(PIP) --editable .
	$(BIN)/python -m compileall -q src
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml requirements.lock | $(BIN)/python
	$(PIP) --editable ".[$*]"
	$(BIN)/python -m compileall -q src
	touch $@
