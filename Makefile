PYTHON ?= python3
BIN := .venv/bin
PIP := install --quiet --constraint requirements.lock

.PHONY: demo test lint dev games bench lock

demo: .venv/.local
	$(BIN)/python examples/demo/run.py $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

dev: .venv/.dev
	$(BIN)/langgraph dev $(ARGS)

games: .venv/.games .venv/.browser  # Needs a C++ compiler, and some minutes.

bench:  # In an environment of its own, which also holds what we compare with.
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --editable . deepagents dspy human-eval
	.venv-bench/bin/python -m benchmarks.performance.speed

lock: | .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --no-header \
		--all-extras --output-file requirements.lock pyproject.toml

.venv:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11+ is needed: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

# .venv/.NAME marks that the extra NAME is installed.
.venv/.%: requirements.lock pyproject.toml | .venv
	@echo "Installing the extra '$*' into .venv; this can take some minutes."
	$(BIN)/pip $(PIP) --editable '.[$*]'
	@touch $@
