#!/bin/sh
# Builds both Dockerfiles with buildah and runs the images. `make test-dockerfiles` calls it.
# It pulls nothing: the builder image is busybox, with this machine's Go and its caches mounted.
set -eu
registry=$1 tag=$2
for tool in buildah busybox; do
  command -v $tool >/dev/null || { echo "this test needs $tool (Debian: buildah, busybox-static)" >&2; exit 2; }
done

repository=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export BUILDAH_ISOLATION=chroot CONTAINERS_STORAGE_CONF="$work/storage.conf"
printf '[storage]\ndriver = "vfs"\ngraphroot = "%s/root"\nrunroot = "%s/run"\n' "$work" "$work" >"$CONTAINERS_STORAGE_CONF"

mkdir -p "$work/rootfs/bin" "$work/rootfs/tmp"
cp "$(command -v busybox)" "$work/rootfs/bin/sh"
builder=$(buildah from scratch)
buildah copy -q "$builder" "$work/rootfs" /
# The cache's keys include source paths, so the toolchain and the modules keep theirs.
flags="--pull-never --build-arg BUILDER_IMAGE=localhost/builder"
for variable in GOROOT GOMODCACHE GOCACHE; do
  path=$(go env $variable)
  buildah config --env "$variable=$path" "$builder"
  flags="$flags --volume $path:$path"
done
buildah config --env "PATH=$(go env GOROOT)/bin:/bin" --env GOPROXY=off "$builder"
buildah commit -q --rm "$builder" localhost/builder >/dev/null

# Build in a copy, so that the archives in dist/ are not overwritten.
mkdir "$work/source"
tar -cf - -C "$repository" --exclude=./.git --exclude=./bin --exclude=./dist . | tar -xf - -C "$work/source"
BUILD_FLAGS=$flags make -s -C "$work/source" images BUILDER=buildah

for daemon in agent aggregator; do
  container=$(buildah from -q "docker-archive:$work/source/dist/portdrift-$daemon.tar")
  buildah inspect --type image "$registry/portdrift-$daemon:$tag" >/dev/null
  entrypoint=$(buildah inspect --format '{{index .OCIv1.Config.Entrypoint 0}}' "$container")
  version=$(buildah run "$container" -- "$entrypoint" --version)
  case $version in
    *"v$tag"*) echo "Dockerfile.$daemon runs: $version" ;;
    *) echo "Dockerfile.$daemon printed '$version', and not v$tag" >&2; exit 1 ;;
  esac
done
