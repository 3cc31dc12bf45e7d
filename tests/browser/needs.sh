# shellcheck shell=bash
# The headless shell is Chromium without its desktop libraries. A whole Chromium does as well.
need_browser() {
    have chromium || need_command chromium-headless-shell chromium-headless-shell
    [[ -d /usr/share/fonts/truetype ]] || missing+=(fonts-dejavu-core)
}
