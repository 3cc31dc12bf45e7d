# shellcheck shell=bash disable=SC2154

need_ci() {
    need_command shellcheck shellcheck
    "$system_python" -c 'import ensurepip' &>/dev/null || missing+=(python3-venv)
}

# check-jsonschema carries GitHub's and GitLab's schemas, and a YAML reader.
setup_ci() {
    local tools=$build/ci-tools
    [[ ! -x $tools/bin/check-jsonschema ]] || return 0
    say "installing check-jsonschema in $tools"
    quietly "$system_python" -m venv "$tools" || die_with_log "could not create $tools"
    quietly "$tools/bin/python" -m pip install --no-compile check-jsonschema==0.39.0 ||
        die_with_log "pip failed"
}
