#!/usr/bin/env bash
# Builds a copy of HEAD with AddressSanitizer and UBSan, and runs the tests of the compiled code on it.
# Needs GCC, and a Python with Cython, setuptools and the test extra.
# --quick compiles the Cython modules unoptimized, and runs only the kernels' tests and a short seeded fuzz.
# Other arguments go to Python in place of the tests, as in: tools/test_sanitizers.sh -m tools.fuzz operators
set -euo pipefail
work=${TMPDIR:-/tmp}/paddle-lite-py-sanitizers
if [ "${1:-}" = --quick ]; then
  export PADDLE_LITE_PY_MODULE_FLAGS=-O0
  work+=-quick
  # The narrow instruction sets add nothing to the float kernels.
  set -- -m pytest -q --capture=sys tests/{kernels,test_ocr_model.py,test_damaged.py} \
    -k 'not test_stretches and not ((test_winograd or test_paired or test_attention) and (vnni or bf16 or amx))'
fi
mkdir -p "$work"
git -C "$(dirname "$0")/.." archive HEAD | tar -x -C "$work"
cd "$work"
PADDLE_LITE_PY_SANITIZE=1 python setup.py -q build_ext --inplace

# Without --capture=sys, a report would end the process unseen.
[ $# -gt 0 ] || set -- -m pytest -q --capture=sys tests/{kernels,ops,passes,formats,test_ocr_model.py}
# Python is not instrumented, so the runtime goes in first, with the C++ library whose exceptions it intercepts.
LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)" PYTHONPATH=$work \
  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:max_allocation_size_mb=256 \
  UBSAN_OPTIONS=print_stacktrace=1 python "$@"
