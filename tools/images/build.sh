#!/bin/sh
# Writes dist/portdrift-agent.tar and dist/portdrift-aggregator.tar. `make images` calls it.
# BUILD_FLAGS are passed on to docker, podman or buildah.
set -eu
builder=$1 registry=$2 tag=$3 arch=$4 ldflags=$5

if [ "$builder" = auto ]; then
  # A client can be installed without an engine that answers.
  for builder in "go version" "docker info" "podman info" "buildah info" none; do
    if $builder >/dev/null 2>&1; then break; fi
  done
  builder=${builder% *}
fi

case $builder in
  go) exec go run ./tools/images -registry "$registry" -tag "$tag" -arch "$arch" -ldflags "$ldflags" ;;
  docker | podman | buildah) ;;
  none) echo "images need Go, or a working docker, podman or buildah" >&2; exit 2 ;;
  *) echo "BUILDER is '$builder', not go, docker, podman or buildah" >&2; exit 2 ;;
esac

mkdir -p dist
for daemon in agent aggregator; do
  image=$registry/portdrift-$daemon:$tag archive=dist/portdrift-$daemon.tar
  # shellcheck disable=SC2086 # BUILD_FLAGS is a list of words.
  "$builder" build ${BUILD_FLAGS:-} ${arch:+--platform "linux/$arch"} --build-arg "LDFLAGS=$ldflags" \
    -f "Dockerfile.$daemon" -t "$image" .
  rm -f "$archive"
  if [ "$builder" = buildah ]; then
    buildah push "$image" "docker-archive:$archive:$image"
  else
    "$builder" save -o "$archive" "$image"
  fi
done
