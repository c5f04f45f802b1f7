PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test lint test-slow test-programs docs bench

demo: $(VENV)/installed
	$(BIN)/cobnut demo

test: lint
	$(BIN)/pytest -q -n 2

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/mkdocs build --quiet

test-slow: $(VENV)/installed-dev
	$(BIN)/pytest -q -n 2 -m slow

test-programs: $(VENV)/installed-dev
	PROGRAMS=20000 $(BIN)/pytest -q -n 2 -m slow tests/compiler/test_random_programs.py

docs: $(VENV)/installed-dev
	$(BIN)/mkdocs build

bench: $(VENV)/installed-peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks/suite.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m compileall -q src
	touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	$(BIN)/python -m compileall -q src
	touch $@
