PYTHON ?= python3
VENV ?= .venv
PEER ?= .venv-peer
FLOORS ?= .venv-floors
FLOORS_PYTHON ?= python3.12
SUDO ?= $(if $(filter 0,$(shell id -u)),,sudo)
MINUTES ?= 30
RUN := $(VENV)/bin/python

.PHONY: demo test test-quick test-all lint test-floors test-simulated test-slurm chromium bench gpu-check gpu-tables results

demo: $(VENV)/installed
	$(RUN) -m rcl.run strategy=rclp dataset=digits_lt

test: $(VENV)/installed
	$(MAKE) -j2 lint test-quick

test-quick: $(VENV)/installed
	$(RUN) -m pytest -n 2 --dist worksteal -m "not slow"

# With the full matrices, the installs, the browser and the simulated GPU.
test-all: lint
	$(RUN) -m pytest -n 2 --dist worksteal
	$(MAKE) test-simulated

lint: $(VENV)/installed
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(VENV)/bin/lint-imports --no-logo
	$(RUN) -m mypy

# The oldest version of each library that pyproject.toml admits, on the newest Python.
test-floors: $(FLOORS)/installed
	$(FLOORS)/bin/python -m pytest $(or $(OPTIONS),-n 2)

test-simulated: $(VENV)/installed
	OMP_NUM_THREADS=1 PYTHONPATH=$(abspath tests/simulated) \
		$(RUN) -m pytest -n 2 -p simulated_cuda tests/simulated/on_gpu.py

test-slurm: $(VENV)/installed /usr/sbin/slurmctld
	$(SUDO) tests/slurm/with_slurm.sh $(RUN) -B -m pytest -p no:cacheprovider tests/slurm/sweeps.py tests/slurm/shards.py

/usr/sbin/slurmctld:
	$(SUDO) apt-get update
	$(SUDO) apt-get install -y --no-install-recommends slurmctld slurmd slurm-client munge iproute2

chromium:
	$(SUDO) apt-get update
	$(SUDO) apt-get install -y --no-install-recommends chromium

bench: $(VENV)/installed $(PEER)/installed
	$(RUN) -m benchmarks.gpu_calls
	$(RUN) -m benchmarks.step_cost --peer $(abspath $(PEER))/bin/python $(OPTIONS)
	$(if $(OPTIONS),,$(RUN) -m benchmarks.frozen_features)
	$(if $(OPTIONS),,$(RUN) -m benchmarks.kept_edits)
	$(if $(OPTIONS),,$(RUN) -m benchmarks.kept_accuracy)
	$(if $(OPTIONS),,$(RUN) -m benchmarks.single_images)
	$(if $(OPTIONS),,$(RUN) -m benchmarks.eight_bits)

gpu-check: $(VENV)/installed
	$(RUN) -m benchmarks.gpu_check $(OPTIONS)

gpu-tables: $(VENV)/installed
	$(RUN) -m benchmarks.gpu_tables --minutes $(MINUTES) $(OPTIONS)

results: $(VENV)/installed
	$(RUN) -m benchmarks.results_page

$(PEER)/installed: benchmarks/peer-requirements.txt constraints.txt
	$(PYTHON) -m venv $(PEER)
	$(PEER)/bin/python -m pip install -c constraints.txt -r benchmarks/peer-requirements.txt
	touch $@

$(FLOORS)/installed: pyproject.toml constraints.txt
	$(FLOORS_PYTHON) -m venv --clear $(FLOORS)
	$(FLOORS)/bin/python -m pip install -c constraints.txt uv datasets hatchling hypothesis pytest pytest-xdist
	$(FLOORS)/bin/uv pip install --python $(FLOORS) --resolution lowest-direct -e ".[dicom,heic,optuna,parquet,slurm,tensorboard,transformers]"
	touch $@

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(RUN) -m pip install -c constraints.txt -e ".[dev]"
	touch $@
