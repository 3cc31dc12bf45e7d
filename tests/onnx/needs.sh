# shellcheck shell=bash disable=SC2154
# ONNX's backend tests, and the package that reads them. Both serve Debian's own interpreter.

need_onnx() {
    "$system_python" -c 'import onnx' &>/dev/null || missing+=(python3-onnx)
    [[ -d /usr/lib/python3/dist-packages/onnx/backend/test/data/node ]] ||
        missing+=(libonnx-testdata)
}
