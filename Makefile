PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# As pip does for an ordinary install. Without bytecode, each start takes half a second longer.
COMPILE := $(BIN)/python -m compileall -q operator

.PHONY: demo sandbox test coverage soak lint crds reference benchmark

demo sandbox: $(VENV)/.sandbox
	$(BIN)/berth $@

# The end-to-end tests often wait, so two cores have room for three workers.
test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses=3 --dist=loadfile --no-loadscope-reorder

# The report also follows a failed test, since tracing slows the operator.
coverage: $(VENV)/.dev
	$(BIN)/coverage erase
	$(BIN)/coverage run -m pytest --numprocesses=3 --dist=loadfile --no-loadscope-reorder $(TESTS); \
		status=$$?; $(BIN)/coverage combine --quiet; $(BIN)/coverage report && exit $$status

soak: $(VENV)/.dev
	$(BIN)/python -m tests.simulation 0 4999 --workers 2
	BERTH_CHAOS_SEEDS=$${BERTH_CHAOS_SEEDS:-40} $(BIN)/pytest tests/e2e/faults/test_chaos.py
	BERTH_EXTREME_EXAMPLES=$${BERTH_EXTREME_EXAMPLES:-3000} $(BIN)/pytest tests/planner/test_extremes.py
	BERTH_REPLAY_PACE=$${BERTH_REPLAY_PACE:-12} $(BIN)/pytest tests/e2e/test_replay.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

crds: $(VENV)/.dev
	$(BIN)/berth crds | tee crds/berth.yaml > manifests/chart/files/crds.yaml

reference: $(VENV)/.dev
	$(BIN)/python -m docs.generate

benchmark: $(VENV)/.dev
	for each in decisions details devices failover gang_search growth latency neighbours \
		planning queues rebalancing replay room_check sharing simulation status steps \
		sub_group_search throughput; do \
		$(BIN)/python -m benchmarks.$$each || exit; done

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Berth needs Python 3.11 or newer: run make PYTHON=python3.11")'
	@$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.sandbox: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Berth into $(VENV) ..."
	$(INSTALL) --editable '.[sandbox]'
	$(COMPILE)
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Berth and its development tools into $(VENV) ..."
	$(INSTALL) --editable '.[sandbox,dev]'
	$(COMPILE)
	@touch $@ $(VENV)/.sandbox
