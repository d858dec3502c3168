PYTHON ?= python3
STACK ?= starter
VENV := .venv
BIN := $(VENV)/bin

.PHONY: run test test-slow test-hours test-gpu-toolkits bytecode lint

run: $(VENV)/installed
	$(BIN)/forgebuild build $(STACK) $(ARGS)

test: bytecode
	$(BIN)/pytest -n auto $(ARGS)

test-slow: bytecode
	$(BIN)/pytest -n 2 -m slow $(ARGS)

test-hours: bytecode
	$(BIN)/pytest -m hours $(ARGS)

test-gpu-toolkits: bytecode
	$(BIN)/pytest -m gpu_toolkit $(ARGS)

# The tests start forgebuild a thousand times, perhaps with PYTHONDONTWRITEBYTECODE set.
bytecode: $(VENV)/installed-dev
	@$(BIN)/python -m compileall -q forgebuild

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10))' || \
		{ echo "forgebuild needs Python 3.10 or newer. Name one: make PYTHON=python3.11"; exit 2; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/installed
