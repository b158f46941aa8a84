# Each target makes its own environment under .venvs, with the extra of the same name.
PYTHON ?= python3
BASE ?= main
THREADS ?= 2
BENCH ?= .
ACL_GRAPH ?= off

export BENCH
PATTERN = pattern=$$(.venvs/asv/bin/python tools/asv_pattern.py "$$BENCH")
ASV = cd asv_bench && ACLOPS_NUM_THREADS=$(THREADS) ../.venvs/asv/bin/asv

# Together, these tests compile each of the Numba kernels.
NUMBA_OPERATORS = cdist conv2d cross ctc_greedy_decode dropout_do_mask embedding_dense_backward \
	grid_sampler_2d _gru inverse max_pool2d max_unpool2d mm multinomial qr \
	scaled_dot_product_attention sort sparse_ctc_loss sum uniform unique _unique_dim \
	upsample_bilinear2d weight_quant_batch_matmul_v2
NUMBA_TESTS = tests/test_numba.py tests/test_custom.py \
	'tests/test_sort.py::test_long_rows_of_bytes[uint8]' \
	'tests/test_sort.py::test_awkward_orders[70001-float32]' \
	tests/test_windows.py::test_huge_tables_go_in_the_workspace \
	$(NUMBA_OPERATORS:%='tests/test_operators.py::test_values[%-float32]') \
	'tests/test_processes.py::test_drivers_under_threads_load_and_a_fork[numba]' \
	tests/test_processes.py::test_another_release_of_numba_does_not_get_these_kernels

.PHONY: demo test test-exhaustive test-older-numba test-newer-torch test-models notebooks
.PHONY: test-llama test-aarch64 lint bench asv asv-machine bench-compare
.PRECIOUS: .venvs/%/ready

demo: .venvs/demo/ready
	.venvs/demo/bin/python examples/demo.py

test: .venvs/test/ready
	.venvs/test/bin/python -m pytest -q -n auto --maxprocesses 8 $(ARGS)
	.venvs/test/bin/python -m pytest -q -n auto --maxprocesses 8 --dist loadfile tests/npu $(ARGS)

test-exhaustive:
	$(MAKE) test ARGS="--exhaustive $(ARGS)"

# Its environment has its own Numba, and borrows PyTorch and pytest from that of `test`.
test-older-numba: .venvs/test-older-numba/ready .venvs/test/ready
	realpath .venvs/test/lib/*/site-packages \
		> "$$(echo .venvs/$@/lib/*/site-packages)/borrowed.pth"
	.venvs/$@/bin/python -m aclops info | grep numba
	.venvs/$@/bin/python -m pytest -q -n auto --maxprocesses 8 $(NUMBA_TESTS) $(ARGS)

# The parts of the device that rest on PyTorch's private names.
test-newer-torch: .venvs/test-newer-torch/ready
	.venvs/$@/bin/python -m pytest -q $(patsubst %,tests/npu/test_%.py,traps module aten layers compile)

# The examples against the real models, which they download from Hugging Face.
test-models: .venvs/test-models/ready
	.venvs/test-models/bin/python -m pytest -q tests/models --ignore tests/models/test_npu_models.py $(ARGS)
	.venvs/test-models/bin/python -m pytest -q tests/models/test_npu_models.py $(ARGS)

# llama.cpp on the C kit. ACL_GRAPH=on builds it again, with its graph mode.
test-llama: .venvs/test-llama/graph-$(ACL_GRAPH)
	.venvs/$@/bin/python -m pytest -q tests/llama $(ARGS)

.venvs/test-llama/graph-%: .venvs/test-llama/ready $(wildcard aclops/sdk/shim/* aclops/sdk/declarations/*/*)
	rm -f $(@D)/graph-*
	$(@D)/bin/python -m aclops sdk $(@D)/kit
	CMAKE_ARGS="-DGGML_CANN=on -DCANN_INSTALL_DIR=$(abspath $(@D))/kit -DSOC_TYPE=Ascend910B -DUSE_ACL_GRAPH=$*" \
		$(@D)/bin/python -m pip install --quiet --no-cache-dir --force-reinstall llama-cpp-python==0.3.36 --no-deps
	cd $(@D)/lib/*/site-packages && cp lib/libggml-cann.so.0 llama_cpp/lib
	touch $@

# Under QEMU, from Debian's packages. These tests need no PyTorch, so they skip tests/conftest.py.
test-aarch64: .venvs/test-aarch64/ready
	.venvs/$@/bin/python -m pytest -q --noconftest tests/aarch64 $(ARGS)

.venvs/test-aarch64/ready: pyproject.toml tools/aarch64.sh
	PYTHON=$(PYTHON) tools/aarch64.sh $(@D) test-aarch64
	touch $@

# Executes them, and leaves each as a page in build/notebooks.
notebooks: .venvs/notebooks/ready
	.venvs/notebooks/bin/python -m nbconvert --execute --to html --output-dir build/notebooks \
		notebooks/*.ipynb

lint: .venvs/lint/ready
	.venvs/lint/bin/ruff check .
	.venvs/lint/bin/ruff format --check .
	.venvs/lint/bin/mypy

bench: .venvs/bench/ready
	.venvs/bench/bin/python -m aclops bench $(ARGS)

# Measures the last commit and builds the site in asv_bench/.asv/html.
asv: asv-machine
	$(PATTERN) && $(ASV) run --show-stderr --bench "$$pattern" $(ARGS) 'HEAD^!'
	$(ASV) publish

# Fails if the last commit is more than 1.2 times slower than BASE. Each benchmark compiles its
# kernels in its set-up, so the timed part has a warm cache.
bench-compare: asv-machine
	$(PATTERN) && $(ASV) continuous --factor 1.2 --interleave-rounds --split --show-stderr \
		--bench "$$pattern" $(ARGS) '$(BASE)' HEAD

asv-machine: .venvs/asv/ready
	$(ASV) machine --yes > /dev/null

.venvs/%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable '.$(if $(filter demo,$*),,[$*])'
	touch $@
