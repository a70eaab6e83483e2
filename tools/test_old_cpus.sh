#!/usr/bin/env bash
# Usage: tools/test_old_cpus.sh [CONFORMANCE_FOLDER]
# Runs models on emulated CPUs that have only SSE4, AVX and AVX2: PP-OCR against Paddle's answers if the folder is
# given, and otherwise models/ocr. Needs qemu-user, the package built in place, and in $PYTHON a Python with protobuf,
# click and a NumPy that starts on those CPUs, such as 1.26. $CPUS replaces the list.
set -euo pipefail
python=$(command -v "${PYTHON:-python}")
PYTHONPATH=$(cd "$(dirname "$0")/.." && pwd)
export PYTHONPATH

# Without check=off, qemu warns of each system feature that it does not emulate.
emulated() { qemu-x86_64 -cpu "$cpu,check=off" "$python" -Bu "$@"; }

for cpu in ${CPUS:-Nehalem SandyBridge Haswell}; do
  echo "== $cpu"
  if [ $# -eq 0 ]; then
    emulated -m paddle_lite_py demo | grep -F 'Hello from paddle-lite-py: 6 * 7 = 42!'
    continue
  fi
  # The suite's own runner runs each case twice, and emulated arithmetic is slow.
  PYTHONPATH="$PYTHONPATH:$1" emulated - "$1/real.tar.xz" <<'PYTHON'
import sys

import cases

import paddle_lite_py as pl
from paddle_lite_py._native.context import instruction_sets

folders = {folder.name: folder for folder in cases.unpack(sys.argv[1])}
for name in ("ppocr_v2_cls", "ppocr_v4_rec", "ppocr_v4_det"):
    case, inputs, (expected,) = cases.load(folders[name])
    (actual,) = pl.Predictor(folders[name]).run(inputs)
    if problem := cases.mismatch(case["outputs"][0], expected, actual, None, case["tolerance"]):
        sys.exit(f"{name}: {problem}")
    print(f"{name}: as Paddle, on the {instruction_sets()[-1]} kernels")
PYTHON
done
