#!/bin/sh
# Runs `make generate` on a copy of the tree, and fails if that changes any file.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/committed"
tar -cf - --exclude=./.git --exclude=./bin --exclude=./dist . | tar -xf - -C "$work/committed"
cp -R "$work/committed" "$work/generated"
make -s -C "$work/generated" generate
(cd "$work" && diff -ru committed generated) || {
  echo "generated files are stale: run 'make generate'" >&2
  exit 1
}
