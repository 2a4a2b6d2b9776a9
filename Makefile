# Each target sets up what it needs in .venv. Choose the interpreter with `make demo PYTHON=python3.13`.
PYTHON ?= python3
BIN := .venv/bin
EXTRAS := basler,dev,genicam,plc,realsense,sim,studio,train

.PHONY: demo test lint

demo: .venv/core-installed
	$(BIN)/showonce demo

# The second run compiles the kernels anew with Numba's bounds checking, which its cache cannot tell from the first.
test: .venv/all-installed
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -q
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=.venv/checked-kernels $(BIN)/pytest -n 2 --dist loadfile -q -m kernels

lint: .venv/all-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/core-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

# The tests use the torch that trained the shipped weights.
.venv/all-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --no-compile -e ".[$(EXTRAS)]" torch==2.13.0
	touch $@ .venv/core-installed
