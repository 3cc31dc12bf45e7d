# shellcheck shell=bash disable=SC2154,SC2034
# The part of scripts/record that runs the archive of scripts/package, away from the checkout.

# ARCHIVE names it. The default is the one that `scripts/package --from build archive` makes.
part_archive() {
    local archives=("$root"/build/dist/samebits-*.tar.gz) folder
    folder=$(mktemp -d)
    local samebits=$folder/bin/samebits
    if tar -C "$folder" --strip-components 1 -xzf "${ARCHIVE:-${archives[0]}}"; then
        ldd "$samebits" | grep -E 'cjson|gomp' >&2
        keep archive run --backend cpu,cuda,cudnn --shard 1/16 --repeat 10
    fi
    rm -rf "$folder"
}
