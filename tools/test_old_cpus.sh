#!/usr/bin/env bash
# Usage: tools/test_old_cpus.sh [CONFORMANCE_FOLDER]
# Runs models on emulated CPUs that have only SSE4, AVX and AVX2: PP-OCR against Paddle's answers if the folder is
# given, and otherwise models/ocr. Needs qemu-user, the package built in place, and in $PYTHON a Python with protobuf,
# click and a NumPy that starts on those CPUs, such as 1.26. $CPUS replaces the list.
set -euo pipefail
python=$(command -v "${PYTHON:-python}")
PYTHONPATH=$(cd "$(dirname "$0")/.." && pwd)
export PYTHONPATH

# qemu warns of each system feature that it does not emulate.
emulated() { qemu-x86_64 -cpu "$cpu,check=off" "$python" -B "$@"; }

for cpu in ${CPUS:-Nehalem SandyBridge Haswell}; do
  echo "== $cpu"
  emulated -c 'from paddle_lite_py._native.context import Context; print("kernels:", Context().instruction_set)'
  if [ $# -gt 0 ]; then
    emulated "$1/run.py" "$1/real.tar.xz" -k '^ppocr_v._(det|rec|cls)$' --timeout 1800
  else
    emulated -m paddle_lite_py demo | grep -F 'Hello from paddle-lite-py: 6 * 7 = 42!'
  fi
done
