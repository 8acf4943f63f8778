PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

export ORT_DISABLE_TELEMETRY := 1
export HF_HUB_DISABLE_TELEMETRY := 1

.PHONY: demo test lint test-oldest graphs figures faulty-line fuzz

demo: $(VENV)/.core
	$(BIN)/python examples/simulated_machine.py

test: lint
	$(BIN)/pytest

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The tests that need no torch, with NumPy 1.26 as on a ROS host. PYTHON must be 3.10 to 3.12.
test-oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	.venv-oldest/bin/pip install -q -e . 'numpy==1.26.*' hypothesis pytest pytest-timeout
	.venv-oldest/bin/pytest tests/runtime tests/bridge tests/bench tests/models/test_text_head.py

# The accuracy figures in docs/performance.md. DATA is the folder of public data sets.
figures: $(VENV)/.dev
	$(BIN)/pip install -q scikit-learn
	$(BIN)/python tests/figures.py $(DATA) $(ONLY)

# The long runs behind docs/performance.md. `make test` has short ones.
faulty-line: $(VENV)/.dev
	$(BIN)/python tests/faulty_line.py 1000000 $(or $(SEED),0)

fuzz: $(VENV)/.dev
	FUZZ_RUNS=200000 $(BIN)/pytest tests/firmware/test_fuzzers.py --timeout 0

graphs: $(VENV)/.dev
	$(BIN)/python -m edge_decide_models.export_graphs

$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.dev: requirements-dev.txt $(VENV)/.core
	$(BIN)/pip install -q -r requirements-dev.txt
	touch $@
