#!/usr/bin/env bash
# Runs the thread pool under ThreadSanitizer.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
${CXX:-g++} -std=c++17 -O1 -g -fsanitize=thread -pthread "$(dirname "$0")/../tests/thread_pool.cpp" -o "$work/pool"
"$work/pool"
