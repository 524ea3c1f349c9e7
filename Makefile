PYTHON ?= python3
BIN := .venv/bin

GPUS := torch:cuda jax:gpu torch:cuda:compile jax:gpu:jit
CPU_TORCH := https://download.pytorch.org/whl/cpu

.PHONY: run test test-slow test-all lint gpu

run: .venv/ready  # Exit 1 only says that bugs were found.
	$(BIN)/difffuzz run --budget 60s --corpus .fuzz/corpus || [ $$? -eq 1 ]

test: .venv/ready  # About ten minutes on two cores. A file stays in one process, as some have a costly fixture.
	$(BIN)/pytest -q -n auto --dist loadfile -m "not slow"

test-slow: .venv/ready  # All the others. A few take most of the time, so an idle process takes over another's.
	$(BIN)/pytest -q -n auto --dist worksteal -m slow

test-all: .venv/ready
	$(BIN)/pytest -q -n auto --dist worksteal

gpu: .venv/ready  # The first command fails where there is no GPU. In a campaign, exit 1 only says that bugs were found.
	$(BIN)/difffuzz backends $(addprefix -b ,$(GPUS))
	$(BIN)/pytest -q -n 4 tests/devices --ignore tests/devices/test_catalogue.py -k "not sim"
	for words in $(GPUS) "torch:cuda --op opinfo"; do \
		$(BIN)/difffuzz run -b $$words --budget 90s --corpus .fuzz/gpu || [ $$? -eq 1 ] || exit 1; done

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/ready: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	# The usual torch brings gigabytes of CUDA with it. Those who have a GPU, or an index of their own, get that one.
	command -v nvidia-smi || $(BIN)/pip config list | grep -E 'index-url|find-links' > /dev/null \
		|| $(BIN)/pip install -q $$(grep ^torch== requirements-dev.txt) --index-url $(CPU_TORCH)
	$(BIN)/pip install -q -r requirements-dev.txt -e . $$(command -v nvidia-smi > /dev/null && echo 'jax[cuda13]')
	touch $@
