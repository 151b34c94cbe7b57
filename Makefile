PYTHON ?= python3
BIN := .venv/bin
PIP := install --quiet --constraint requirements.lock

OLDEST ?= .venv-oldest
UV ?= $(BIN)/uv
CORE_TESTS ?= tests/test_graph.py tests/test_chat.py tests/text tests/search tests/storage/test_formats.py tests/cli \
	tests/lessons tests/validation/test_structured.py tests/tasks/code/test_code_command.py tests/tasks/fix/test_fix.py

.PHONY: demo learn test test-oldest lint dev games bench lock

demo: .venv/.local
	$(BIN)/python examples/demo/run.py $(ARGS)

learn: .venv/.local .venv/.bench .venv/.embeddings
	$(BIN)/reflexion learn examples/tickets/tasks.csv --agent examples/tickets/agent.py:graph \
		--methods retrieval --concurrency 1 --out learnt $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

# The core tests, with each direct dependency at the oldest version that pyproject.toml allows.
test-oldest: | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) $(OLDEST)
	$(UV) pip install --quiet --python $(OLDEST) --resolution lowest-direct --editable '.[documents,pytest]'
	$(OLDEST)/bin/pytest $(CORE_TESTS) $(ARGS)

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

lock: | $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --no-annotate --no-header \
		--all-extras --output-file requirements.lock pyproject.toml

$(BIN)/uv: | .venv
	$(BIN)/pip install --quiet uv

.venv:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11+ is needed: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

# .venv/.NAME marks that the extra NAME is installed.
.venv/.%: requirements.lock pyproject.toml | .venv
	@echo "Installing the extra '$*' into .venv; this can take some minutes."
	$(BIN)/pip $(PIP) --editable '.[$*]'
	@touch $@
