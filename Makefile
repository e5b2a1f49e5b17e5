BIN := .venv/bin
# pycuda takes the toolkit's root from the first nvcc on PATH, so a symbolic link must be resolved.
NVCC := $(realpath $(or $(shell command -v nvcc),/usr/local/cuda/bin/nvcc))
export PATH := $(if $(NVCC),$(dir $(NVCC)):)$(PATH)

# The platform. tests/resolve_install.py overrides these three to check other platforms.
JETSON := $(findstring tegra,$(shell uname -r))
CUDA_MAJOR = $(if $(NVCC),$(shell $(NVCC) --version | sed -n 's/.*release \([0-9]*\).*/\1/p'))
GPU = $(shell $(BIN)/python -c 'import edge.engine.gpu as g; print("yes" * g.is_gpu_present())')

# TensorRT and ONNX Runtime trail Python's releases, and JetPack's TensorRT fits only its own Python.
PYTHON ?= $(or $(if $(JETSON),,$(shell command -v python$(file <.python-version))),python3)
# The installed package is built from these. Its Python modules are used in place.
BUILT_FROM := pyproject.toml CMakeLists.txt edge/imaging/preprocess.cu edge/imaging/preprocess.h
# JetPack's OpenCV is compiled against NumPy 1.
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check $(if $(JETSON),'numpy<2')

comma := ,
EXTRAS = bench,calibrate,train$(if $(JETSON),,$(comma)render)$(if $(GPU),$(comma)gpu)
# From 2.11, PyPI's torch is built for CUDA 13. Earlier versions are built for CUDA 12 on x86, and
# for the CPU on Arm, which is all that a build on a Jetson needs.
TORCH = $(if $(or $(JETSON),$(and $(GPU),$(filter 12,$(CUDA_MAJOR)))),'torch<2.11')
TENSORRT = $(if $(JETSON),,'tensorrt-cu$(CUDA_MAJOR)>=10.3')
GPU_PACKAGES = $(if $(GPU),$(if $(CUDA_MAJOR),'cuda-bindings==$(CUDA_MAJOR).*' $(TENSORRT),$(error $(NO_TOOLKIT))))
NO_TOOLKIT := pycuda compiles against the CUDA toolkit, which is missing. Install \
	$(if $(JETSON),it with sudo apt install nvidia-jetpack,it from developer.nvidia.com/cuda-downloads), \
	then run make install again

.PHONY: demo install test lint test-camera test-jetpack gpu-report gpu-report-quick

demo: .venv/.tracking
	$(BIN)/python -m edge.run --demo --video demo.mp4 --overwrite
	@echo "Open $(CURDIR)/demo.mp4 in a browser."
	@if [ -n "$$DISPLAY$$WAYLAND_DISPLAY" ]; then xdg-open demo.mp4 >/dev/null 2>&1 & fi

install: .venv/.tracking
	$(INSTALL) -e '.[$(EXTRAS)]' $(TORCH) $(GPU_PACKAGES)
	$(BIN)/python -m edge.doctor

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-camera: .venv/.dev
	$(BIN)/pytest -m vm

test-jetpack: .venv/.dev
	$(BIN)/python tests/resolve_install.py
	tests/jetpack.sh

gpu-report gpu-report-quick:
	$(INSTALL) pytest hypothesis
	$(BIN)/python bench/gpu_report.py --overwrite $(if $(findstring quick,$@),--quick)

.venv/.created:
	$(PYTHON) -m venv $(if $(JETSON),--system-site-packages) .venv
	@touch $@

.venv/.tracking: .venv/.created $(BUILT_FROM)
	$(INSTALL) -e .
	@touch $@

.venv/.dev: .venv/.created $(BUILT_FROM)
	$(INSTALL) -e '.[dev]'
	@# Its first load writes a cache, which parallel tests must not race for.
	$(BIN)/python -c 'from edge.renderer.body import load_anny; load_anny()'
	@touch $@
