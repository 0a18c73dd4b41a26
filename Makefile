PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
FLOORS := .venv-floors/bin/uv pip install --quiet --python .venv-floors/bin/python

.PHONY: demo test lint floors

demo: .venv/installed
	$(BIN)/gridcast demo --out out/demo

test: .venv/installed-dev
	$(BIN)/pytest -n auto --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests, with each direct dependency at the oldest version that pyproject.toml allows.
floors:
	$(PYTHON) -m venv --clear .venv-floors
	.venv-floors/bin/pip install --quiet --no-deps torch==2.13.0 uv
	$(FLOORS) --resolution lowest-direct -r pyproject.toml --extra cluster --extra pretrained --extra tflite
	$(FLOORS) --editable . hatchling hypothesis nrel-pysam openpyxl playwright pysunspec2 pytest pytest-xdist rainflow schemathesis
	.venv-floors/bin/pytest -n auto --dist loadfile

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) torch==2.13.0 --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) torch==2.13.0 --editable '.[dev,cluster,pretrained,tflite]'
	touch $@ .venv/installed
