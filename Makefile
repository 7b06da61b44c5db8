PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-gpu lint benchmark benchmark-gpu generate

demo: .venv/has-cannery
	$(BIN)/cannery golden examples/cases.csv -o data/

# The workers share the cores, so no thread should spin. Files go in order, which starts the slow ones early.
test: .venv/has-dev
	OMP_WAIT_POLICY=passive $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

# On the GPU if there is one; otherwise in Triton's interpreter and compiler. `make test` runs a part of this.
test-gpu: .venv/has-dev
	CANNERY_TEST_GPU=all $(BIN)/pytest tests/gpu

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/has-dev
	$(BIN)/python -m benchmarks $(ARGS)

benchmark-gpu: .venv/has-dev
	$(BIN)/python -m benchmarks.gpu $(ARGS)

# Rewrites the files that are derived from the operators and the rules.
generate: .venv/has-dev
	$(BIN)/python -m tools.generate

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-cannery: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/has-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	touch $@ .venv/has-cannery
