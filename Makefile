# Thin wrappers around `tinyasc`. Each creates .venv when it is missing.
PYTHON ?= python3
BIN := .venv/bin
TINYASC := $(BIN)/tinyasc
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

# Values reach the shell through the environment, so spaces and quotes in a path stay text.
export DATA MODEL FILTERS SIMPF RECIPE FOLD EPOCHS SEED RUN FILE
option = $${$(1):+--$(2) "$$$(1)"}

.PHONY: demo test lint train export benchmark

demo: .venv/installed
	$(TINYASC) train --data demo --epochs 40
	$(TINYASC) export --int8 -o tflite_models/demo.tflite
	$(TINYASC) check tflite_models/demo.tflite
	$(TINYASC) data download demo --to runs/demo-audio
	$(TINYASC) predict --model tflite_models/demo.tflite runs/demo-audio/test/*/*-00.wav
	$(TINYASC) benchmark tflite_models/demo.tflite --target cortex-m4

test: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

train: .venv/installed
	$(TINYASC) train $(call option,DATA,data) $(call option,MODEL,model) \
		$(call option,FILTERS,filters) $(call option,SIMPF,simpf) $(call option,RECIPE,recipe) \
		$(call option,FOLD,fold) $(call option,EPOCHS,epochs) $(call option,SEED,seed)

export: .venv/installed
	$(TINYASC) export $${RUN:+"$$RUN"} --int8

# FILE, or the newest model.
benchmark: .venv/installed
	$(TINYASC) benchmark "$${FILE:-$$(ls -t tflite_models/*.tflite | head -n 1)}" --target cortex-m4

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ .venv/installed
