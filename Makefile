# Each target makes its own environment under .venvs, with the extra of the same name.
PYTHON ?= python3
BASE ?= main
THREADS ?= 2
BENCH ?= .

ASV = cd asv_bench && ACLOPS_NUM_THREADS=$(THREADS) ../.venvs/asv/bin/asv

.PHONY: demo test test-exhaustive test-models notebooks lint bench asv asv-machine bench-compare
.PRECIOUS: .venvs/%/ready

demo: .venvs/demo/ready
	.venvs/demo/bin/python examples/demo.py

test: .venvs/test/ready
	.venvs/test/bin/python -m pytest -q -n auto --maxprocesses 8 $(ARGS)

test-exhaustive:
	$(MAKE) test ARGS="--exhaustive $(ARGS)"

# The examples against the real models, which they download from Hugging Face.
test-models: .venvs/test-models/ready
	.venvs/test-models/bin/python -m pytest -q tests/models $(ARGS)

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
	$(ASV) run --show-stderr --bench '$(BENCH)' $(ARGS) 'HEAD^!'
	$(ASV) publish

# Fails if the last commit is more than 1.2 times slower than BASE. Each benchmark compiles its
# kernels in its set-up, so the timed part has a warm cache.
bench-compare: asv-machine
	$(ASV) continuous --factor 1.2 --interleave-rounds --split --show-stderr \
		--bench '$(BENCH)' $(ARGS) '$(BASE)' HEAD

asv-machine: .venvs/asv/ready
	$(ASV) machine --yes > /dev/null

.venvs/%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable '.$(if $(filter demo,$*),,[$*])'
	touch $@
