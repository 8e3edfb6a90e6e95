PYTHON ?= python3.15
BIN := .venv/bin
UV := .uv/bin/uv

.PHONY: book test lab lint

book: .venv/installed
	$(BIN)/oxl build --strict

test: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

lab: .venv/installed
	$(BIN)/oxl lab

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked --compile-bytecode --extra dev --python .uv/bin/python
	touch $@

# uv has its own virtual environment, because `uv sync` may delete and recreate .venv.
$(UV):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null || { \
	  echo "oxl requires Python 3.15, but '$(PYTHON)' is missing or older." >&2; \
	  echo "Install it from https://www.python.org/downloads/, or run: make PYTHON=/path/to/python3.15 $(MAKECMDGOALS)" >&2; \
	  exit 1; }
	$(PYTHON) -m venv --clear .uv
	.uv/bin/python -m pip install --quiet "uv>=0.14,<1"
