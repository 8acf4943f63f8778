PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LITE := $(VENV)/lite
# One more than a small machine has cores, since many tests wait for a line or a clock.
PARALLEL ?= --numprocesses 3 --dist loadfile --no-loadscope-reorder

QUICK := $(addprefix tests/,extending runtime/test_requests.py runtime/test_features.py \
  runtime/test_memory.py runtime/test_failed_sensors.py runtime/test_default_model.py \
  bridge/test_packets.py bridge/test_session.py bridge/test_config.py bridge/test_dispatcher.py \
  bridge/firmware/test_vectors.py models/test_tables.py models/test_data.py models/test_survey.py \
  models/test_calibrating.py)

export ORT_DISABLE_TELEMETRY := 1
export HF_HUB_DISABLE_TELEMETRY := 1
# Hundreds of processes start, and without its cache each would compile torch or NumPy again.
unexport PYTHONDONTWRITEBYTECODE
# Tests run side by side, where the spare threads of torch and BLAS would only spin.
test test-long quick test-oldest: export OMP_NUM_THREADS := 1

# For the long runs, which share the helpers of the tests.
figures review-figures photo-figures plant-chaos plant-speed faulty-line endurance floods guest test-armhf: export PYTHONPATH := $(abspath tests)

.PHONY: demo demo-review test quick docs lint graphs head figures faulty-line fuzz endurance floods guest wheels
.PHONY: demo-modbus demo-poller demo-mqtt demo-micropython plant-chaos plant-speed
.PHONY: review-figures photo-figures test-long test-oldest test-jetpack test-cortex-a72 test-cortex-a76 test-armhf $(LITE)

demo: $(VENV)/.core
	$(BIN)/python examples/simulated_machine.py

demo-review: $(VENV)/.core
	$(BIN)/pip install -q -e '.[http,train]'
	$(BIN)/python examples/review_demo.py

demo-modbus demo-poller demo-mqtt demo-micropython: demo-%: $(VENV)/.core
	$(BIN)/pip install -q -e '.[train,modbus,mqtt]'
	$(BIN)/python examples/plant_demo.py $*

test: lint
	$(BIN)/pytest $(PARALLEL) --durations 10

test-long: $(VENV)/.dev
	$(BIN)/pytest $(PARALLEL) -m long

quick: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/pytest -q $(PARALLEL) $(QUICK)

docs: $(VENV)/.dev
	$(BIN)/mkdocs build

lint: $(VENV)/.dev docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The tests that turn on NumPy, with its 1.26 as on a ROS host. PYTHON must be 3.10 or 3.11.
test-oldest: $(LITE)
	$(call test-with,$(PYTHON),.venv-oldest,'numpy==1.26.*' tflite-runtime,-m 'not heavy')

# All that need no torch, and the demo, with the versions that JetPack 6 gets, on this machine's CPU.
test-jetpack: $(LITE)
	$(call test-with,$(or $(PYTHON310),python3.10),.venv-jetpack,'numpy==1.26.*' 'onnxruntime==1.23.*' \
	  'tokenizers==0.23.*' tflite-runtime av pillow pymodbus paho-mqtt,tests/bridge tests/bench)
	.venv-jetpack/bin/python examples/simulated_machine.py

# The runtime's tests and the demo on the aarch64 wheels, as a Pi 4 and as a Pi 5, under QEMU.
test-cortex-a72 test-cortex-a76: test-%: $(LITE)
	tests/arm.sh .venv-arm $* $(BIN)/pip '.[tflite,vision]' hypothesis pytest pytest-timeout pytest-xdist
	.venv-arm/$*/bin/python examples/simulated_machine.py
	.venv-arm/$*/bin/python -m pytest -m 'not heavy' --timeout 3600 tests/runtime \
	  tests/models/vision/test_pictures.py tests/models/vision/test_stored.py

test-oldest test-jetpack test-cortex-a72 test-cortex-a76: export EDGE_DECIDE_TEST_LITE := $(abspath $(LITE))

# Models with no encoder, on 32-bit Arm under QEMU.
test-armhf: $(VENV)/.dev
	tests/arm32.sh .venv-armhf $(BIN)/pip
	$(BIN)/python -m long_runs.small_board .venv-armhf/bin/python

define test-with
$(1) -m venv --clear $(2)
$(2)/bin/pip install -q --no-compile -e . $(3) hypothesis pytest pytest-timeout pytest-xdist
$(2)/bin/pytest $(PARALLEL) tests/runtime tests/models/heads/test_text_head.py $(4)
endef

$(LITE): $(VENV)/.dev
	$(BIN)/edge-decide model build --base sentence-transformers/all-MiniLM-L6-v2 \
	  --backend tflite-int8 --out $@

# The accuracy figures in docs/performance.md. DATA is the folder of public data sets.
figures: $(VENV)/.dev
	$(BIN)/python -m long_runs.figures $(DATA) $(ONLY)

review-figures: $(VENV)/.dev
	$(BIN)/python -m long_runs.review_figures $(DATA) $(ONLY)

photo-figures: $(VENV)/.dev
	$(BIN)/python -m long_runs.photo_figures $(DATA) $(ONLY)

# The long runs behind docs/performance.md. `make test` has short ones.
faulty-line: $(VENV)/.dev
	$(BIN)/python -m long_runs.faulty_line 1000000 $(or $(SEED),0)

plant-speed: $(VENV)/.dev
	$(BIN)/python -m long_runs.plant_speed

plant-chaos: $(VENV)/.dev
	$(BIN)/python -m long_runs.plant_chaos $(ONLY)

fuzz: $(VENV)/.dev
	FUZZ_RUNS=200000 $(BIN)/pytest tests/bridge/firmware/test_fuzzers.py --timeout 0

endurance: $(VENV)/.dev
	$(BIN)/python -m long_runs.endurance $(ONLY)

floods: $(VENV)/.dev
	$(BIN)/python -m long_runs.floods $(or $(CONNECTIONS),1) 15 $(ONLY)

guest: $(VENV)/.dev
	$(BIN)/python -m long_runs.guest $(or $(WORK),/var/tmp/edge-decide-guest) $(or $(CUTS),20)

# All that a device with no network needs. FOR_PYTHON is the device's: 3.11 on Debian 12.
OUT ?= wheels
MACHINE ?= aarch64
FOR_PYTHON ?= 3.11
EXTRAS ?= http
# pip reads markers such as `python_version < '3.11'` by this machine's Python, not the device's.
BACKPORTS := tomli exceptiongroup typing-extensions $(if $(filter 3.14,$(FOR_PYTHON)),,backports.zstd)
wheels: $(VENV)/.core
	$(BIN)/pip download -q --dest '$(OUT)' --only-binary :all: --python-version $(FOR_PYTHON) \
	  $(foreach glibc,2_17 2_24 2_26 2_27 2_28,--platform manylinux_$(glibc)_$(MACHINE)) \
	  --platform manylinux2014_$(MACHINE) '.[$(EXTRAS)]' $(BACKPORTS)
	$(BIN)/pip wheel -q --no-deps --wheel-dir '$(OUT)' .

# Trains a Doom head that ships, as in `make head HEAD=deathmatch/facts`.
HEADS := bench/doom_heads/edge_decide_doom_heads
FLAGS_pixels := --pixels
FLAGS_cross := --head cross
FLAGS_no_memory := --no-memory
head: $(VENV)/.dev
	$(BIN)/edge-decide doom train $(subst /,,$(dir $(HEAD))) $(FLAGS_$(notdir $(HEAD))) \
	  --out $(HEADS)/$(HEAD)
	cd $(HEADS)/$(HEAD) && rm -f encoder-* tokenizer-* policy.pt && \
	  touch uses-stock-encoder

graphs: $(VENV)/.dev
	$(BIN)/python -m edge_decide_models.training.graphs

$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.dev: requirements-dev.txt $(VENV)/.core
	$(BIN)/pip install -q --no-compile -e '.[http,build,doom,camera,modbus,mqtt]' -e bench/doom_heads \
	  -r requirements-dev.txt
	touch $@
