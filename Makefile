# Each target installs what it needs. Choose the interpreter with `make PYTHON=/path/to/python3.15 demo`.
PYTHON ?= python3.15
PEER_PYTHON ?= python3.14
BIN := .venv/bin
# WeeWX, which the tests run, needs two packages that have no wheel for Python 3.15.
INSTALL := install --quiet --only-binary :all: --no-binary ct3,ephem

.PHONY: demo test lint bench pins

demo: .venv/.installed
	$(BIN)/headland demo

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

bench: .venv/.installed build/peers/.installed
	$(BIN)/pip $(INSTALL) --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/alerts.py
	$(BIN)/python benchmarks/greenhouse.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/clean.py
	$(BIN)/python benchmarks/web.py

# Moves every pin to the newest version that pyproject.toml allows.
pins:
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/pip $(INSTALL) --editable '.[dev,bench]'
	build/pins/bin/pip list --format=freeze --exclude headland --exclude pip --exclude setuptools > constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip $(INSTALL) --constraint constraints.txt --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip $(INSTALL) --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/.installed

# Quix Streams has no build for Python 3.15.
build/peers/.installed: benchmarks/peers-requirements.txt
	$(PEER_PYTHON) -m venv --clear build/peers
	build/peers/bin/pip install --quiet --requirement $<
	@touch $@
