# shellcheck shell=bash disable=SC2154
# What scripts/package needs, so that it installs nothing during a test, and the manual's readers.

need_package() {
    need_command jq jq
    need_command patchelf patchelf
    need_command dpkg-shlibdeps dpkg-dev
    need_command git git
    need_command groff groff-base
    need_command zsh zsh
    "$system_python" -c 'import ensurepip' &>/dev/null || missing+=(python3-venv)
}

# Debian's pip is too old to pass several options to a build.
setup_package() {
    local tools=$build/pip
    setup_torch
    [[ ! -f $tools/installed.txt ]] || return 0
    say "installing pip in $tools"
    quietly "$system_python" -m venv "$tools" || die_with_log "could not create $tools"
    quietly "$tools/bin/python" -m pip install 'pip>=24' || die_with_log "pip failed"
    touch "$tools/installed.txt"
}
