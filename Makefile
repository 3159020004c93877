PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint requirements.lock --editable
# pip would compile on one core, and the libraries' own tests too.
COMPILE := $(BIN)/python -m compileall -qq -j 0 -x '/tests/' $(VENV)/lib || true
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: study install test test-all pytest lint bench outside series effects audits lock

study: $(VENV)/.base  ## the paper's figures; ARGS goes to `bcd reproduce`
	$(BIN)/bcd reproduce $(ARGS)

install: $(VENV)/.base

test: $(VENV)/.dev  ## ruff, import-linter, mypy, the tests, the wheel and the examples in the docs
	@$(MAKE) --no-print-directory --jobs 2 lint pytest  # together, since mypy uses one core

pytest: $(VENV)/.dev
	$(PYTEST) -m "not slow" $(ARGS)

test-all: lint  ## with the slow tests too
	$(PYTEST) $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

bench: $(VENV)/.bench  ## the product beside plain JAX and plain PyTorch
	$(BIN)/python -m benchmarks.speed $(ARGS)

outside: $(VENV)/.lingam  ## accuracy on other people's tables, beside other people's methods
	$(BIN)/python -m benchmarks.outside $(ARGS)

series: $(VENV)/.lingam  ## graphs and effects over time and within groups, beside PCMCI+ and others
	$(BIN)/python -m pip install --quiet --no-deps six tigramite==5.2.10.1
	$(BIN)/python -m benchmarks.series $(ARGS)

effects: $(VENV)/.dowhy  ## effects beside DoWhy's, and the rounds that `bcd suggest` saves
	$(BIN)/python -m benchmarks.effects $(ARGS)

audits: $(VENV)/.lingam  ## other people's graph methods, and ours, under `bcd audit`
	$(BIN)/python -m pip install --quiet --no-deps dagma==1.1.1  # its linear model needs only tqdm
	$(BIN)/python -m benchmarks.audits $(ARGS)

lock:  ## needs uv
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or newer is needed; name it with: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.base: pyproject.toml requirements.lock | $(BIN)/python
	@echo "Installing into $(VENV) (about a minute, once)"
	$(INSTALL) .
	@$(COMPILE)
	@touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) '.[$*]'
	@$(COMPILE)
	@touch $@ $(VENV)/.base

# Both ask for an older SciPy than ours, and DirectLiNGAM runs without it.
$(VENV)/.lingam: $(VENV)/.bench
	$(BIN)/python -m pip install --quiet --no-deps lingam==1.13.0 pygam==0.12.0
	@touch $@

# It too asks for an older SciPy, and runs on ours.
$(VENV)/.dowhy: $(VENV)/.base
	$(INSTALL) . causal-learn cvxpy numba statsmodels sympy
	$(BIN)/python -m pip install --quiet --no-deps dowhy==0.14
	@touch $@
