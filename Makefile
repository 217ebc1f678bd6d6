PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint bench reproduce sites survival stability cohorts fmri noise reading intervals groups

demo: .venv/installed
	$(BIN)/sparsinv train demo

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist worksteal

# mypy needs the package under its own name, and core/ is that package.
lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typing && ln -sfn ../../core build/typing/sparsinv
	MYPYPATH=build/typing $(BIN)/mypy -p sparsinv -p cli

# These read real data from the folder in SPARSINV_DATA. ONLY="name ..." picks some.
bench: .venv/bench-installed .venv-peers/installed
	$(BIN)/python benchmarks/speed.py $(ONLY)

stability: .venv/bench-installed

reproduce sites survival stability cohorts fmri noise reading intervals groups: .venv/installed
	$(BIN)/python benchmarks/$@.py $(ONLY)

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) --editable ".[dev,formats,neuro,cluster]"
	$(BIN)/python -m sparsinv.estimators.precompile
	touch $@

.venv/bench-installed: .venv/installed
	$(PIP) --editable ".[bench]"
	touch $@

.venv-peers/installed: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	touch $@
