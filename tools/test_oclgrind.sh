#!/usr/bin/env bash
# Runs the tests of the OpenCL kernels on Oclgrind, which simulates a device, and fails if it reports a race or an access
# out of bounds. Needs Debian's oclgrind, and the package built in place. Arguments go to pytest in place of the default tests.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# As the only driver, since pyopencl brings a loader of its own.
dpkg -L "$(dpkg -S liboclgrind-rt-icd.so | head -1 | cut -d: -f1)" | grep -m1 liboclgrind-rt-icd.so >"$work/oclgrind.icd"
export OCL_ICD_VENDORS=$work PADDLE_LITE_PY_TEST_OPENCL=1 OCLGRIND_DATA_RACES=1 OCLGRIND_UNIFORM_WRITES=1 OCLGRIND_LOG=$work/log
[ $# -gt 0 ] || set -- tests/opencl/test_{*kernels,forms}.py
python -m pytest -q "$@"
if [ -s "$work/log" ]; then
  head -60 "$work/log"
  exit 1
fi
