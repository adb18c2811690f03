# Every target sets up what it needs in .venv, from the pins in requirements/.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
# Tests start hundreds of processes, each of which would otherwise compile its modules anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-stack test-servers tools soak lint bench bench-degrade generate lock clean

demo: .venv/runtime.stamp ## Run the agent on simulated traffic
	$(BIN)/inferslo demo

test: .venv/dev.stamp ## Run the tests that need no other server
	$(BIN)/pytest -q -n 3 --dist worksteal --ignore tests/stack

test-stack: .venv/dev.stamp ## Run the tests against Prometheus, llama-server and the other light servers
	$(BIN)/pytest -q -n 4 --dist loadfile --durations 10 -m 'not heavy' tests/stack

test-servers: .venv/dev.stamp ## Run the tests against vLLM, LiteLLM and the other heavy servers; K=WORDS selects some
	$(BIN)/pytest -q --durations 10 -m heavy -k '$(K)' tests/stack

tools: .venv/dev.stamp ## Install what test-stack needs, which it otherwise does as it goes
	$(BIN)/python -m tests.stack.install

soak: .venv/dev.stamp ## Run the fault tests at length; INFERSLO_SEED repeats a run's choices
	INFERSLO_SOAK=1 $(BIN)/pytest -q -rP --show-capture=stdout tests/faults

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev.stamp ## Measure speed and memory beside mtail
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
