#!/bin/sh
# Usage: compile-bpf.sh SOURCE OBJECT. One version of clang always gives the same bytes.
set -eu
object=$(realpath "$2")
cd "$(dirname "$1")"
clang-14 -target bpfel -O2 -g -Wall -Werror -fdebug-compilation-dir=. -c "$(basename "$1")" -o "$object"
llvm-strip-14 --strip-debug "$object"
