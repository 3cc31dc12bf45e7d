# shellcheck shell=bash
need_formats() {
    need_command cmark-gfm cmark-gfm
    "${python:?}" -c 'from jsonschema import Draft202012Validator' &>/dev/null ||
        missing+=(python3-jsonschema)
}
