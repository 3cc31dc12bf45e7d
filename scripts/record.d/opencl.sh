# shellcheck shell=bash disable=SC2154,SC2034
# The part of scripts/record that compares cpu, cuda and NVIDIA's OpenCL.

# The driver is named, because a container often has it without the file that announces it.
part_opencl() {
    local -x SAMEBITS_OPENCL_LIBRARY=${SAMEBITS_OPENCL_LIBRARY:-libnvidia-opencl.so.1}
    local -x SAMEBITS_OPENCL_DEVICE=${SAMEBITS_OPENCL_DEVICE:-}
    local wrapper=(timeout 40) options=(--op '*softmax*' --op reduce --repeat 3 --timeout 20)
    if ! "${wrapper[@]}" "$samebits" doctor --backend opencl >&2; then
        echo "opencl: trying that driver through the loader" >&2
        mkdir -p "$runs/opencl-vendors"
        echo "$SAMEBITS_OPENCL_LIBRARY" >"$runs/opencl-vendors/named.icd"
        local -x OCL_ICD_VENDORS=$runs/opencl-vendors/
        SAMEBITS_OPENCL_LIBRARY=
    fi
    keep opencl-cuda run --backend cuda "${options[@]}"
    keep opencl run --backend cpu,opencl --jobs 1 "${options[@]}"
    python3 "$root/scripts/summarize_opencl.py" "$runs" >&2
}
