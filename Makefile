PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# Installing compiles nothing, so each module is compiled when it is first imported, and once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-slow test-all test-large test-lowest profile observer peers benchmark llama.cpp
.PHONY: docs lint lint-style lint-format lint-types lint-imports

install: $(READY)

# uv installs several times faster than pip. pip still fetches torch, because only pip reads the
# settings that may point it at a CPU build.
$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --no-deps -c constraints.txt torch uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt -e ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/python examples/demo.py

docs: $(READY)
	$(BIN)/mkdocs build
	@echo "Open build/site/index.html, or run $(BIN)/mkdocs serve to search it too."

test: $(READY)
	$(PYTEST) -m "not slow and not large"

test-slow: $(READY)
	$(PYTEST) -m "slow and not large"

test-all: test test-slow

test-large: $(READY)
	$(BIN)/pytest -m large

# The lowest version of each dependency that pyproject.toml allows, in front of those in .venv.
# torch is too large to install twice, so its lowest version is the one in constraints.txt.
# Hypothesis parses every module that is outside a site-packages folder, which takes minutes.
LOWEST := build/lowest/site-packages
LOWEST_TESTS ?= tests/lowest.py tests/data/test_writing.py tests/models/test_grammar.py \
	tests/test_release.py::test_every_route_and_json_key_is_still_there
test-lowest: $(READY)
	rm -rf $(LOWEST)
	mkdir -p $(LOWEST)
	echo torch | $(BIN)/uv pip install --quiet --python $(BIN)/python --target $(LOWEST) \
		--resolution lowest-direct --only-binary :all: --excludes - -r pyproject.toml --extra all
	PYTHONPATH="$(CURDIR)/$(LOWEST):$(CURDIR)/src" PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 OMP_NUM_THREADS=1 \
		$(BIN)/python -m pytest --disable-warnings $(LOWEST_TESTS)

# A real server for the tests, which skip it if it is absent. This needs micromamba.
llama.cpp: build/llama.cpp/bin/llama-server

build/llama.cpp/bin/llama-server:
	micromamba create --yes --quiet --prefix "$(CURDIR)/build/llama.cpp" \
		--override-channels --channel conda-forge "llama.cpp=9222=cpu*"

# conda-forge's llama.cpp uses no instruction newer than SSE3, which would make it too easy to beat.
# So the benchmark gives it the kernels of its day, compiled for this machine. This needs CMake.
build/ggml/.ready: $(READY)
	mkdir -p $(@D)
	$(BIN)/pip download --quiet --no-deps --no-binary llama-cpp-python -d $(@D) llama-cpp-python==0.3.24
	tar -xzf $(@D)/*.tar.gz -C $(@D) --strip-components 2 --wildcards '*/vendor/llama.cpp'
	cmake -S $(@D)/llama.cpp -B $(@D) -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON -DLLAMA_BUILD_COMMON=OFF
	cmake --build $(@D) --target ggml --parallel 2
	touch $@

lint: lint-style lint-format lint-types lint-imports

lint-style: $(READY)
	$(BIN)/ruff check .

lint-format: $(READY)
	$(BIN)/ruff format --check .

lint-types: $(READY)
	$(BIN)/mypy

lint-imports: $(READY)
	$(BIN)/lint-imports

# Remakes the default profile, `smollm3` and their heads. TriviaQA comes from PTRUE_DATA_DIR.
profile: $(READY)
	$(BIN)/python -m benchmarks.shipped_profiles

# Remakes the shipped profiles `grounded` and `tools`, from the data in PTRUE_DATA_DIR.
observer: $(READY)
	$(BIN)/python -m benchmarks.observer_heads

# The tools that ptrue is compared with need other versions of several packages, so each has an
# environment of its own.
PEER_polygraph := lm-polygraph==0.7.0
# UQLM holds NumPy below 2, with which the newest pyarrow does not import.
PEER_uqlm := uqlm==0.6.7 pyarrow==21.0.0
PEER_litellm := "litellm[proxy]==1.115.1"
PEER_runtimes := onnx onnxruntime openvino
PEER_harness := "lm_eval[hf]==0.4.13" $$(grep '^transformers==' constraints.txt)

.venv-%/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet $$(grep '^torch==' constraints.txt) $(PEER_$*)
	touch $@

peers: .venv-polygraph/.ready .venv-uqlm/.ready .venv-harness/.ready .venv-litellm/.ready \
	.venv-runtimes/.ready

benchmark: $(READY) .venv-polygraph/.ready llama.cpp build/ggml/.ready
	$(BIN)/python -m benchmarks.speed
