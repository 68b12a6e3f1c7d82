# Every target sets up what it needs in .venv, which takes only Python 3.11 or later.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A file's tests stay on one worker, since they share its fixtures. ARGS='-n 0' runs without workers.
PYTEST := $(BIN)/python -m pytest --numprocesses=auto --dist=loadfile
JAEGER := .tools/jaeger
TEMPORAL := .tools/temporal/bin/temporal
NODE_TOOLS := node_modules/.installed
# Frameworks whose pins clash with the rest are tested in environments of their own.
ENVIRONMENTS := $(patsubst tests/adapters/environments/%.txt,.tools/env-%/.installed,\
	$(wildcard tests/adapters/environments/*.txt))

.PHONY: help demo test test-quick lint bench jaeger temporal environments
.DELETE_ON_ERROR:

help:
	@echo "make demo          record the example's runs and open the dashboard"
	@echo "make test          run every test, in parallel"
	@echo "make test-quick    run the tests that need no server or browser, with fewer seeds"
	@echo "make lint          check style, types and import directions (needs npm)"
	@echo "make bench         measure the speed targets, beside Burr"
	@echo "make jaeger        build the Jaeger that the tests use (needs Go)"
	@echo "make temporal      install the Temporal server that the tests use (needs micromamba)"
	@echo "make environments  install the frameworks that are tested apart, in .tools"
	@echo "demo, the tests and bench take options, as in: make demo ARGS='--port 9000'"

demo: $(VENV)/.extra-dashboard
	$(BIN)/wavetrail demo --open $(ARGS)

# Without TypeScript, Jaeger, Temporal or an environment, their tests skip and say why, or fail if CI=true.
test: $(VENV)/.extra-dev
	@$(MAKE) --no-print-directory $(NODE_TOOLS) || echo "Going on without TypeScript."
	@$(MAKE) --no-print-directory jaeger || echo "Going on without Jaeger."
	@$(MAKE) --no-print-directory temporal || echo "Going on without Temporal."
	@$(MAKE) --no-print-directory --keep-going environments || echo "Going on without some environments."
	$(PYTEST) $(ARGS)

test-quick: $(VENV)/.extra-dev
	$(PYTEST) --quick $(ARGS)

lint: $(VENV)/.extra-dev $(NODE_TOOLS)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/biome check --error-on-warnings
	node_modules/.bin/tsc

bench: $(VENV)/.extra-bench
	$(BIN)/python -m benchmarks $(ARGS)

jaeger: $(JAEGER)

temporal: $(TEMPORAL)

environments: $(ENVIRONMENTS)

# A half-installed environment is removed, so that its tests say that it is missing.
.tools/env-%/.installed: tests/adapters/environments/%.txt pyproject.toml | $(VENV)/.extra-dev
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python --editable . pytest pytest-timeout --requirement $< || \
		{ rm -rf $(@D); exit 1; }
	@touch $@

# Optimisation is off, since compiling takes far longer than the tests run.
$(JAEGER): tests/tools/jaeger/go.mod tests/tools/jaeger/go.sum
	@command -v go >/dev/null || { echo "Building Jaeger needs Go, which is not on PATH."; exit 1; }
	@echo "Building Jaeger. The first time, this takes several minutes."
	cd tests/tools/jaeger && go build -buildvcs=false -gcflags=all='-N -l' -ldflags='-s -w' \
		-o "$(CURDIR)/$@" github.com/jaegertracing/jaeger/cmd/jaeger
	@touch $@

$(NODE_TOOLS): package.json
	@command -v npm >/dev/null || { echo "Checking the viewer needs npm, which is not on PATH."; exit 1; }
	npm install --no-audit --no-fund
	@touch $@

$(TEMPORAL):
	@command -v micromamba >/dev/null || { echo "Installing Temporal needs micromamba, which is not on PATH."; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/temporal" --channel conda-forge temporalio-cli

# pip, unlike faster installers, follows the user's own index and certificate settings.
$(VENV)/.extra-%: pyproject.toml | $(BIN)/python
	@$(BIN)/python -m pip --version >/dev/null 2>&1 || $(BIN)/python -m ensurepip
	$(BIN)/python -m pip install --disable-pip-version-check --no-compile --editable ".[$*]"
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Wavetrail needs Python 3.11 or later. Name one, as in: make demo PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv $(VENV)
