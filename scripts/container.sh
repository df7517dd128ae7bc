#!/usr/bin/env bash
# Build the Dockerfile. Then, with no network, run the default job in the image and verify a
# leaderboard entry there.
#
#   scripts/container.sh [OPTIONS OF THE BUILD COMMAND]
#
#   BUILDER  docker or buildah. Default: docker if an engine answers.
#   BASE     The base image. Default: the Dockerfile's with docker; with buildah, one that
#            debootstrap makes, so that no registry is needed. That takes root.
#   IMAGE    The name to give the image. Default: outsample.
#   ENTRY    The entry's file. Default: xgboost on mauna_loa from BOARD.
#   BOARD    Default: leaderboard.
set -euo pipefail
source="$(cd "$(dirname "$0")/.." && pwd)"
image=${IMAGE:-outsample}
builder=${BUILDER:-$(docker info >/dev/null 2>&1 && echo docker || echo buildah)}
scratch=$(mktemp -d)
container=
trap '[ -z "$container" ] || buildah rm "$container" >/dev/null; rm -rf --one-file-system "$scratch"' EXIT

entry=${ENTRY:-$(
    grep -ls '"model": "xgboost"' "${BOARD:-$source/leaderboard}"/entries/*.json |
        xargs -r grep -l '"dataset": "mauna_loa"' | sed -n 1p || true
)}
if [ ! -f "$entry" ]; then
    echo "There is no entry to verify. Name its file in ENTRY, or add one with" >&2
    echo "outsample leaderboard fill --dataset mauna_loa --model xgboost" >&2
    exit 2
fi
install -d -m 755 "$scratch/entries"
install -m 644 "$entry" "$scratch/entries"

debian_base() {
    debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates \
        bookworm "$scratch/root" >/dev/null
    rm -f "$scratch"/root/var/cache/apt/archives/*.deb
    container=$(buildah from scratch)
    buildah add --quiet "$container" "$scratch/root" / >/dev/null
    buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
    buildah commit --quiet --rm "$container" "$1" >/dev/null
    container=
}

case $builder in
docker)
    docker build --tag "$image" ${BASE:+--build-arg "BASE=$BASE"} "$@" "$source"
    run=(docker run --rm --network none --volume "$scratch/entries:/entries:ro")
    inside() { "${run[@]}" --entrypoint "$1" "$image" "${@:2}"; }
    outsample() { "${run[@]}" "$image" "$@"; }
    ;;
buildah)
    export STORAGE_DRIVER=${STORAGE_DRIVER:-vfs} BUILDAH_ISOLATION=${BUILDAH_ISOLATION:-chroot}
    if [ -z "${BASE:-}" ]; then
        BASE=localhost/outsample-base:bookworm
        buildah inspect --type image "$BASE" >/dev/null 2>&1 || debian_base "$BASE"
    fi
    buildah bud --tag "$image" --build-arg "BASE=$BASE" "$@" "$source"
    container=$(buildah from --pull-never "$image")
    # Under chroot isolation buildah cannot cut the network off itself, and ignores the entry point.
    inside() {
        unshare --net buildah run --volume "$scratch/entries:/entries:ro" "$container" -- "$@"
    }
    start=$(buildah inspect --type image --format '{{index .OCIv1.Config.Entrypoint 0}}' "$image")
    outsample() { inside "$start" "$@"; }
    ;;
*)
    echo "BUILDER is \"$builder\". Choose docker or buildah." >&2
    exit 2
    ;;
esac

inside python -c '
import os, torch
assert os.getuid() != 0, "the image runs as root"
assert torch.version.cuda is None, "the image has a CUDA build of torch"
with open("/proc/net/route") as routes:
    assert len(routes.readlines()) <= 1, "the container has a network"
'
outsample run
outsample verify "/entries/$(basename "$entry")"
echo "Built $image with $builder, ran the default job and verified $(basename "$entry" .json)."
