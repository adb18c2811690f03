# Every target sets up what it needs in .venv, from the pins in requirements/.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test test-stack soak lint bench bench-degrade generate lock clean

demo: .venv/runtime.stamp ## Run the agent on simulated traffic
	$(BIN)/inferslo demo

test: .venv/dev.stamp ## Run the tests that need no other server
	@$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n 2 --ignore tests/stack

test-stack: .venv/dev.stamp ## Run the tests against real servers, installing those that are missing
	@$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n 2 --dist loadfile --durations 10 tests/stack

soak: .venv/dev.stamp ## Run the fault tests at length; INFERSLO_SEED repeats a run's choices
	@$(BIN)/python -m compileall -q src
	INFERSLO_SOAK=1 $(BIN)/pytest -q -rP --show-capture=stdout tests/faults

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev.stamp ## Measure speed and memory beside mtail
	@$(BIN)/python -m compileall -q src
	$(BIN)/python -m benchmarks

bench-degrade: .venv/dev.stamp ## Overload a real llama-server, without advice and with it
	$(BIN)/python -m benchmarks.degrade

generate: .venv/dev.stamp ## Rewrite the committed files that are generated from the source
	$(BIN)/python -m scripts.generate

lock: ## Pin the dependencies again; needs uv
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml -o requirements/runtime.txt
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --group dev -c requirements/runtime.txt -o requirements/dev.txt

clean:
	rm -rf .venv .tools dist

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: run make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/runtime.stamp: requirements/runtime.txt pyproject.toml | .venv/pyvenv.cfg
	$(PIP) -r requirements/runtime.txt
	$(PIP) --no-deps -e .
	@touch $@

.venv/dev.stamp: requirements/dev.txt .venv/runtime.stamp
	$(PIP) -r requirements/dev.txt
	@touch $@
