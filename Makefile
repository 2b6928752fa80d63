PYTHON ?= python3
BIN := .venv/bin
PACKAGES := common tables recommend rollout events models scoring registry store trainer stream loop pages sandbox cli

# The editable install links each file, so it is redone whenever the list of files changes.
FILES := $(shell find $(PACKAGES) -type f -not -name '*.pyc' | sort | cksum | cut -d' ' -f1)
LINKED := .venv/linked-$(FILES)
INSTALL := PYTHONWARNINGS=ignore $(BIN)/pip install --quiet --disable-pip-version-check --config-settings editable_mode=strict

# Tests start hundreds of processes side by side, so each reuses bytecode and keeps to one thread.
PYTEST := PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 $(BIN)/pytest --dist loadgroup

.PHONY: install warm demo test check lint

install: $(LINKED)

demo: install
	$(BIN)/needrate demo

warm: install
	$(BIN)/needrate warm

test: warm
	$(PYTEST) --numprocesses 4

check: lint warm
	$(PYTEST) --numprocesses auto -m 'not servers'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=$$(echo build/__editable__*) $(BIN)/mypy --package needrate
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --upgrade pip
	$(INSTALL) --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

$(LINKED): .venv/installed
	$(INSTALL) --no-deps --editable .
	rm -f .venv/linked-*
	touch $@
