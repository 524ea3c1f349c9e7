PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint

run: .venv/ready  # Exit 1 only says that bugs were found.
	$(BIN)/difffuzz run --budget 60s --corpus .fuzz/corpus || [ $$? -eq 1 ]

test: .venv/ready
	$(BIN)/pytest -q -n auto

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/ready: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements-dev.txt -e .
	touch $@
