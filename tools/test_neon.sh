#!/usr/bin/env bash
# Cross-compiles the package for aarch64, and runs the kernel and pass tests under qemu-user.
# Needs Debian 12 with g++-aarch64-linux-gnu and qemu-user, and a Python 3.11 with Cython and setuptools.
# Arguments go to pytest in place of the default tests.
set -euo pipefail
work=${TMPDIR:-/tmp}/paddle-lite-py-aarch64
mkdir -p "$work"/{lists/partial,debs,source}
git -C "$(dirname "$0")/.." archive HEAD | tar -x -C "$work/source"

if [ ! -d "$work/site" ]; then
  apt=(apt-get -qq -oAPT::Architecture=arm64 -oAPT::Architectures=arm64 -oDir::State::Lists="$work/lists" -oDir::Cache="$work")
  "${apt[@]}" update
  (cd "$work/debs" && "${apt[@]}" download python3.11-minimal libpython3.11-{minimal,stdlib} libc6 libstdc++6 libgcc-s1 \
    zlib1g libexpat1 libffi8 libssl3 libbz2-1.0 liblzma5 libuuid1)
  for package in "$work"/debs/*.deb; do dpkg -x "$package" "$work/root"; done
  python -m pip install -q --target "$work/site" --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    --only-binary=:all: numpy protobuf click pytest hypothesis
fi

cd "$work/source"
# Only the kernels need optimizing.
CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ _PYTHON_HOST_PLATFORM=linux-aarch64 SETUPTOOLS_EXT_SUFFIX=.so \
  PADDLE_LITE_PY_MODULE_FLAGS=-O0 python setup.py -q build_ext --inplace
[ $# -gt 0 ] || set -- tests/kernels tests/passes/test_fusion.py tests/test_ocr_model.py
PYTHONPATH="$work/site" qemu-aarch64 -L "$work/root" "$work/root/usr/bin/python3.11" -m pytest -q "$@"
