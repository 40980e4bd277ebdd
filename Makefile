PYTHON ?= python3.15
BIN := .venv/bin

.PHONY: demo test quick lint pytest

demo: .venv/installed
	$(BIN)/clicklr demo demo-lab

test: .venv/installed
	$(MAKE) --jobs 2 lint pytest

quick: .venv/installed
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: .venv/installed
	$(BIN)/pytest -n 2 --dist loadfile

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	@# pip would compile on one core. Some packages ship files that are not meant to compile.
	-$(BIN)/python -m compileall -qq -j 0 -x '/tests?/' .venv/lib clicklr flows lr_core schemas
	touch $@
