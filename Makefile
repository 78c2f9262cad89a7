# Keep to what make 3.81 and a POSIX shell offer: that is what macOS ships.
BIN := .venv/bin
PYTHON ?= python3 python3.14 python3.13 python3.12 python3.11 python
UV := $(shell command -v uv 2>/dev/null)
INSTALL := $(if $(UV),uv pip install --python $(BIN)/python,$(BIN)/python -m pip install) --quiet
# Without npm, the test of the JavaScript SDK is skipped.
NODE_SDK := $(if $(shell command -v npm 2>/dev/null),tests/node/node_modules/.package-lock.json)
COMPILE := uv pip compile pyproject.toml --universal --no-header --no-annotate --python-version 3.11 --quiet

.PHONY: help run demo test lock

help:
	@echo "make demo   play a short story that shows what this does"
	@echo "make run    start the sidecar on state/ (options go in ARGS, as in ARGS='--port 0')"
	@echo "make test   run the linters, the type checker and the tests"
	@echo "make lock   regenerate requirements/ from pyproject.toml (needs uv)"

run: .venv/run.installed
	@$(BIN)/voice-context serve --dir state $(ARGS)

demo: .venv/run.installed
	@$(BIN)/voice-context demo

test: .venv/dev.installed $(NODE_SDK)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest $(ARGS)

# The run lock follows the dev lock, so that users get the versions that were tested.
lock:
	$(COMPILE) --all-extras --group dev -o requirements/dev.txt
	$(COMPILE) --constraint requirements/dev.txt -o requirements/run.txt

.venv/run.installed .venv/dev.installed: .venv/%.installed: requirements/%.txt pyproject.toml | $(BIN)/pip
	@echo "Installing $< into .venv ..."
	@$(INSTALL) -r $<
	@$(INSTALL) --no-deps -e .
	@touch $@

tests/node/node_modules/.package-lock.json: tests/node/package-lock.json
	cd tests/node && npm ci --ignore-scripts --no-audit --no-fund

# The target is pip because a venv that failed halfway has a python but no pip.
$(BIN)/pip:
	@for python in $(PYTHON); do \
		"$$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || continue; \
		echo "Creating .venv with $$python ..."; \
		$(if $(UV),uv venv --quiet --seed --allow-existing --python "$$python","$$python" -m venv) .venv; \
		exit; \
	done; \
	echo "Python 3.11 or newer is needed, and none was found (tried: $(PYTHON))." >&2; \
	echo "Install one, or name yours: make PYTHON=/path/to/python $(MAKECMDGOALS)" >&2; \
	exit 1
