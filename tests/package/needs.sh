# shellcheck shell=bash
# What scripts/package needs, so that it installs nothing during a test, and the manual's readers.

need_package() {
    need_command jq jq
    need_command patchelf patchelf
    need_command dpkg-shlibdeps dpkg-dev
    need_command git git
    need_command groff groff-base
    need_command zsh zsh
}
