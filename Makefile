BIN := .venv/bin
LOWEST ?= .tools/lowest
# A uv that works, or else one installed into .tools by the first target that needs it.
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .tools/bin/uv)

.PHONY: install serve test test-spawn test-lowest lint format bench faults fuzz load constraints

# An editable install has no bytecode, and where Python may not write any, each start would pay.
install: .venv/installed
	@$(BIN)/python -m compileall -q bayesd schemas service worker

serve: install
	exec $(BIN)/bayesd serve

test: install
	$(BIN)/pytest -n 2 --dist loadfile

# The tests of a running service, with its processes started as they are on macOS.
test-spawn: install
	BAYESD_START_METHOD=spawn $(BIN)/pytest $(or $(ARGS),tests/e2e tests/service tests/worker)

# The tests, with every dependency at its lower bound.
test-lowest: | $(filter .tools/%,$(UV))
	$(UV) venv --quiet --clear --python 3.12 $(LOWEST)
	$(UV) pip install --quiet --python $(LOWEST) --resolution lowest-direct -r pyproject.toml \
		--extra dev -e .
	$(LOWEST)/bin/pytest $(or $(ARGS),-n 2 --dist loadfile)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

faults fuzz load: install
	$(BIN)/python -m benchmarks.$@ $(ARGS)

constraints: | $(filter .tools/%,$(UV))
	$(UV) pip compile --quiet --universal --all-extras --no-header --no-annotate \
		--python-version 3.12 pyproject.toml --output-file constraints.txt

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/installed: pyproject.toml constraints.txt | $(filter .tools/%,$(UV))
	$(UV) venv --quiet --allow-existing .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode -c constraints.txt -e '.[dev]'
	$(BIN)/python -c 'from bayesd.inference import engine; engine.warm_up()'
	touch $@
