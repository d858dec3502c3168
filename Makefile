PYTHON ?= python3
STACK ?= starter
VENV := .venv
BIN := $(VENV)/bin

.PHONY: run test test-slow test-hours lint

run: $(VENV)/installed
	$(BIN)/forgebuild build $(STACK) $(ARGS)

test: $(VENV)/installed-dev
	$(BIN)/pytest -n auto $(ARGS)

test-slow: $(VENV)/installed-dev
	$(BIN)/pytest -n 2 -m slow $(ARGS)

test-hours: $(VENV)/installed-dev
	$(BIN)/pytest -m hours $(ARGS)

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
