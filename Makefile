# Every target builds .venv first if it has to. It takes Python 3.11 or later, and nothing else.
PYTHON ?= python3
NEWEST_PYTHON ?= python3.15
WORKERS ?= 2

BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt
OVERRIDES := --override benchmarks/overrides.txt
PACKAGES := daemon models connectors

.PHONY: install demo test lint check-oldest check-newest bench deploy-files constraints

## install: the daemon, as .venv/bin/furnacewatch. Run it again after `git pull`.
install: .venv/.installed

## demo: watch a simulated plant. ARGS="--port 9000" passes options.
demo: install
	$(BIN)/furnacewatch demo $(ARGS)

## test: every test whose servers are installed. ARGS="tests/models -x" passes options.
test: install .venv/.installed-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 POLARS_MAX_THREADS=1 \
		$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile $(ARGS)

## lint: style, types and the import rules.
lint: .venv/.installed-dev $(PACKAGES:%=build/src/furnacewatch/%)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --package deploy.generate --module python
	PYTHONPATH=build/src $(BIN)/lint-imports

## check-oldest: `replay` and the demo on the lowest versions that pyproject.toml allows.
check-oldest: .venv/.installed-dev
	$(call check,oldest,$(PYTHON),--resolution lowest-direct)

## check-newest: the same on NEWEST_PYTHON and the newest versions, which must have Windows wheels too.
## ARGS=--like-windows hides the modules and calls that only Unix has.
check-newest: .venv/.installed-dev
	$(BIN)/uv pip compile pyproject.toml --quiet --python $(NEWEST_PYTHON) \
		--python-platform windows --only-binary :all: >/dev/null
	$(call check,newest,$(NEWEST_PYTHON),--upgrade)

define check
$(BIN)/uv venv --quiet --clear --python $2 build/$1
$(BIN)/uv pip install --quiet --python build/$1 $3 --editable .
$(BIN)/python -m tests.manual.installed build/$1 $(ARGS)
endef

## bench: the speed suite. ARGS=--help lists its parts; BENCH=name runs another module of benchmarks/.
bench: install .venv/.installed-dev .venv/.installed-bench
	$(BIN)/python -m benchmarks$(BENCH:%=.%) $(ARGS)

## deploy-files: write the dashboards, alert rules and runbook from deploy/generate/.
deploy-files: .venv/.installed-dev
	$(BIN)/python -m deploy.generate

## constraints: pin the dependencies of pyproject.toml. ARGS=--upgrade moves to the newest.
constraints: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		$(OVERRIDES) --no-annotate --custom-compile-command "make constraints" -o constraints.txt $(ARGS)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or \
		sys.exit("furnacewatch needs Python 3.11 or later: make PYTHON=/path/to/python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing furnacewatch into .venv"
	$(INSTALL) --compile-bytecode --editable .
	@touch $@

.venv/.installed-%: .venv/.installed
	$(INSTALL) --compile-bytecode --editable '.[$*]' $(if $(filter bench,$*),$(OVERRIDES))
	@touch $@

# mypy and import-linter must find the folders under the names they install as.
build/src/furnacewatch/%:
	@mkdir -p $(@D)
	ln -sfn ../../../$* $@
