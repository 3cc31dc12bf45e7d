# shellcheck shell=bash disable=SC2154
# The parts of scripts/record behind reports/upgrade.md. scripts/summarize_upgrade.py prints it.

# Prints the folder of the cuDNN that loads by default.
default_cudnn() {
    echo '{"op": "softmax", "shape": [2, 3]}' >"$runs/upgrade-probe.txt"
    "$samebits" run "$runs/upgrade-probe.txt" --backend cudnn --report /dev/stdout 2>/dev/null |
        python3 -c 'import json, sys; print(json.load(sys.stdin)["environment"]["cudnn_path"])'
}

# $OTHER_CUDNN is the older one. Each run is its own part, so that each fits a short time limit.
# UPGRADE_OPTIONS (default: --backend cudnn) goes to every run of this file.
upgrade_run() {
    local options
    read -ra options <<<"${UPGRADE_OPTIONS:---backend cudnn}"
    keep "$1" run --tier full "${options[@]}" "${@:2}"
}

part_upgrade_old() {
    upgrade_run upgrade-old --cudnn "${OTHER_CUDNN:?name the older install}"
}

part_upgrade_new() {
    upgrade_run upgrade-new
}

# This needs no GPU.
part_upgrade_diff() {
    keep upgrade diff "$runs/upgrade-old.json" "$runs/upgrade-new.json" --expect-change cudnn
}

part_upgrade() {
    part_upgrade_old
    part_upgrade_new
    part_upgrade_diff
}

# An install against itself, five times: one `compare`, then four runs that are each diffed against
# the one before. That takes six runs, where five of `compare` would take ten.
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
