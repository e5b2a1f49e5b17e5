#!/usr/bin/env bash
# Runs a wheel outside the checkout, on the versions that JetPack 6 has: Python 3.10, NumPy 1.21.5,
# OpenCV 4.8 and Pillow 9.0. First tracking with no torch, then a build. It needs micromamba.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
temporary=$(mktemp -d)
trap 'rm -rf "$temporary"' EXIT
cd "$temporary"
export SEGDEPTH_CACHE=$temporary/cache
conda=(--quiet --yes --prefix "$temporary/env" --override-channels --channel conda-forge)

micromamba create "${conda[@]}" python=3.10 pip
# Later builds of OpenCV 4.8 on PyPI do not import with this NumPy.
env/bin/pip install --quiet numpy==1.21.5 opencv-python==4.8.0.74 pillow==9.0.1
env/bin/pip wheel --quiet --no-deps "$checkout"
wheel=$(echo ./*.whl)
env/bin/pip install --quiet "$wheel" 'numpy<2'
env/bin/python -c "import importlib.util as u, numpy
assert not u.find_spec('torch') and numpy.__version__ == '1.21.5'"
env/bin/python -m edge.run --demo --frames 30 --jsonl a.jsonl --bvh a.bvh --video a.mp4
test "$(grep -c '"tracked":true' a.jsonl)" = 30

# On Arm, PyPI's torch 2.10 is built for the CPU. On x86, only conda-forge's is.
env/bin/pip uninstall --quiet --yes numpy
micromamba install "${conda[@]}" "pytorch=2.10.*=cpu*" "numpy<2"
env/bin/pip install --quiet "${wheel}[bench,train]" 'numpy<2' 'torch<2.11'
env/bin/python -m edge.build --frames 24
env/bin/python -m edge.run --demo --frames 1 2>&1 | grep "engines/headset-int8"
