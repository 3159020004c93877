PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock --editable

.PHONY: study install test test-all lint bench lock

study: .venv/.base  ## the paper's figures; ARGS goes to `bcd reproduce`
	$(BIN)/bcd reproduce $(ARGS)

install: .venv/.base

test: lint  ## ruff, mypy, the tests, the notebooks and the examples in the docs
	$(BIN)/python -m pytest --numprocesses 2 -m "not slow" $(ARGS)

test-all: lint  ## with the slow tests too
	$(BIN)/python -m pytest --numprocesses 2 $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.bench  ## the product beside plain JAX and plain PyTorch
	$(BIN)/python -m benchmarks.speed $(ARGS)

lock:  ## needs uv
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or newer is needed; name it with: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv .venv || { rm -f $@; exit 1; }

.venv/.base: pyproject.toml requirements.lock | $(BIN)/python
	@echo "Installing into .venv (about a minute, once)"
	$(INSTALL) .
	@touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) '.[$*]'
	@touch $@ .venv/.base
