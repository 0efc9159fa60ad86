PYTHON ?= python3
BIN := .venv/bin

# The tests start Python many times, and it should not compile the same modules each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench

demo: .venv/installed
	$(BIN)/pgdense demo

test: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --dist worksteal $(PYTEST_ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(BENCH_ARGS)

.venv/installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable '.[plot]'
# pip would do this on one core, and for the libraries' tests too.
	-$(BIN)/python -m compileall -qq -j 0 -x /tests/ .venv/lib
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/pip install --quiet --no-compile --editable '.[$*]'
	touch $@
