# Each target first sets up whatever is missing, into .venv.

PYTHON ?= python3
export PYTHON
BIN := .venv/bin
# Folders are listed too, so that a removed file also leads to a rebuild.
NATIVE := CMakeLists.txt $(shell find cmake guest native unibpf/include -not -path '*/target*') \
	$(wildcard $(addsuffix /*.[chtS]*,$(addprefix unibpf/experiments/,contenders native peers))) \
	tests/guest/CMakeLists.txt tests/fuzz/CMakeLists.txt
C_FILES := $(shell find guest native programs tests unibpf \
	-name '*.[ch]' -o -name '*.cpp')
BUILD = $(firstword $(wildcard build/cp*))
CRATE := --manifest-path native/verifier/Cargo.toml
PARALLEL := --numprocesses auto --maxprocesses 8 --dist worksteal
# pytest warns of the loader that an editable plugin brings, unless its docstring says this.
install = $(BIN)/pip install --quiet --no-build-isolation --editable $(1) && \
	sed -i '1i "PYTEST_DONT_REWRITE"' .venv/lib/*/site-packages/_editable_*unibpf.py

.PHONY: setup demo notebook refresh-notebooks test fuzz lint format bench wheel clean tools dev-tools dev

setup: .venv/built

demo: setup
	@$(BIN)/python programs/demo.py

notebook: .venv/notebook
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter lab $(JUPYTER_FLAGS) notebooks/1-first-steps.ipynb

refresh-notebooks: dev
	$(BIN)/python notebooks/refresh.py

test: dev
	$(BIN)/pytest $(PARALLEL)
	$(BIN)/pytest $(PARALLEL) -m machine --arch $(filter-out $(shell uname -m),x86_64 aarch64)

fuzz: dev
	$(BIN)/python -m tests.fuzz

lint: dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@echo clang-format-19 --dry-run
	@clang-format-19 --dry-run --Werror $(C_FILES)
	@echo clang-tidy-19
	@$(BIN)/python scripts/one_command_each.py $(BUILD)/compile_commands.json \
		$(BUILD)/lint/compile_commands.json
	@find guest native -name '*.c' -o -name '*.cpp' | grep -v -e /inline.c -e /unikraft/ \
		| xargs -P $(shell nproc) -n 1 clang-tidy-19 --quiet -p $(BUILD)/lint \
			--extra-arg=-fno-caret-diagnostics
	cargo fmt --check $(CRATE)
	cargo clippy --quiet --locked $(CRATE) --config $(BUILD)/cargo.toml -- -D warnings

format: dev
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format --quiet
	@clang-format-19 -i $(C_FILES)
	cargo fmt $(CRATE)

bench: dev
	$(BIN)/unibpf experiment run all --out results/$(shell git describe --always --dirty)

wheel: setup
	$(BIN)/pip wheel --quiet --no-build-isolation --no-deps --wheel-dir dist .

clean:
	rm -rf .venv build dist

tools:
	@scripts/install-tools

dev-tools:
	@scripts/install-tools dev

dev: dev-tools .venv/dev

.venv/pyvenv.cfg: | tools
	@echo "==> Making .venv"
	@$(PYTHON) -m venv .venv

.venv/built: pyproject.toml $(NATIVE) | .venv/pyvenv.cfg
	@echo "==> Building UniBPF and installing its Python packages; the first time takes minutes"
	@$(BIN)/pip install --quiet scikit-build-core pybind11
	@$(call install,.)
	@touch $@

.venv/notebook: pyproject.toml .venv/built
	@echo "==> Installing JupyterLab"
	@$(call install,'.[notebook]')
	@touch $@

.venv/dev: pyproject.toml | .venv/built
	@echo "==> Installing the test tools"
	@$(call install,'.[dev]')
	@touch $@
