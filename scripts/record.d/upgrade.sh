# shellcheck shell=bash disable=SC2154
# The parts of scripts/record behind reports/upgrade.md. scripts/summarize_upgrade.py prints it.

# recorded NAME: prints that member of the environment, from the report on standard input.
recorded() {
    python3 -c 'import json, sys; print(json.load(sys.stdin)["environment"][sys.argv[1]])' "$1"
}

# Prints the folder of the cuDNN that loads by default.
default_cudnn() {
    echo '{"op": "softmax", "shape": [2, 3]}' >"$runs/upgrade-probe.txt"
    "$samebits" run "$runs/upgrade-probe.txt" --backend cudnn --report /dev/stdout 2>/dev/null |
        recorded cudnn_path
}

# Diffs the reports of engines_this and engines_other, the older cuDNN first. This needs no GPU.
part_upgrade_diff() {
    local old=$runs/engines.json new=$runs/engines-other.json versions
    versions=$(recorded cudnn <"$old" && recorded cudnn <"$new") || return
    if ! sort --version-sort --check=quiet <<<"$versions"; then
        old=$runs/engines-other.json new=$runs/engines.json
    fi
    keep upgrade diff "$old" "$new" --expect-change cudnn
}

part_upgrade() {
    part_engines_other
    part_engines_this
    part_upgrade_diff
}

# `compare` on the default install, or $THIS_CUDNN, and $OTHER_CUDNN, in that order.
# UPGRADE_OPTIONS (default: --backend cudnn) goes to it.
part_compare() {
    local options install
    read -ra options <<<"${UPGRADE_OPTIONS:---backend cudnn}"
    install=${THIS_CUDNN:-$(default_cudnn)} || return
    keep compare compare "${options[@]}" --expect-change cudnn --cudnn "$install" \
        --cudnn "${OTHER_CUDNN:?name a second install}"
}

# An install against itself, five times: one `compare`, then four runs that are each diffed against
# the one before. That takes six runs, where five of `compare` would take ten.
# UPGRADE_OPTIONS (default: --backend cudnn) goes to each.
part_itself() {
    local options install round baseline=$runs/itself/new.json
    read -ra options <<<"${UPGRADE_OPTIONS:---backend cudnn}"
    install=${THIS_CUDNN:-$(default_cudnn)} || return
    options+=(--fail-on bits_changed --cudnn "$install")
    keep itself-1 compare "${options[@]}" --cudnn "$install" --keep "$runs/itself"
    for round in 2 3 4 5; do
        keep "itself-$round" run "${options[@]}" --baseline "$baseline"
        baseline=$runs/itself-$round.json
    done
}
