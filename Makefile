PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo sandbox test lint crds benchmark

demo sandbox: $(VENV)/.sandbox
	$(BIN)/berth $@

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

crds: $(VENV)/.dev
	$(BIN)/berth crds > crds/berth.yaml

benchmark: $(VENV)/.dev
	$(BIN)/python -m benchmarks.throughput

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Berth needs Python 3.11 or newer: run make PYTHON=python3.11")'
	@$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.sandbox: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Berth into $(VENV) ..."
	$(INSTALL) --editable '.[sandbox]'
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Berth and its development tools into $(VENV) ..."
	$(INSTALL) --editable '.[sandbox,dev]'
	@touch $@ $(VENV)/.sandbox
