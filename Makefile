PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
DEFAULT_PROFILE := src/ptrue/guard/default.ptrue

.PHONY: install demo test lint profile benchmark llama.cpp

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/python examples/demo.py

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# A real server for the tests, which skip it if it is absent. This needs micromamba.
llama.cpp: build/llama.cpp/bin/llama-server

build/llama.cpp/bin/llama-server:
	micromamba create --yes --quiet --prefix "$(CURDIR)/build/llama.cpp" \
		--override-channels --channel conda-forge "llama.cpp=9222=cpu*"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Remakes the shipped profile. TriviaQA comes from PTRUE_DATA_DIR.
profile: $(READY)
	mkdir -p build
	$(BIN)/ptrue calibrate triviaqa --limit 1000 --risk 0.2 --precision float32 \
		--description "short-answer English trivia questions from TriviaQA" -o build/default.ptrue
	cp build/default.ptrue $(DEFAULT_PROFILE)

# LM-Polygraph needs other versions of several packages, so it has an environment of its own.
.venv-polygraph/.ready:
	$(PYTHON) -m venv .venv-polygraph
	.venv-polygraph/bin/python -m pip install --quiet $$(grep '^torch' constraints.txt) lm-polygraph==0.7.0
	touch $@

benchmark: $(READY) .venv-polygraph/.ready
	$(BIN)/python -m benchmarks.speed
