# shellcheck shell=bash disable=SC2154
# PyTorch for the CPU. SAMEBITS_TORCH_PYTHON names an interpreter that has it already.

# conda-forge's build without MKL is a download of 200 MB, where PyPI's brings 3 GB of CUDA. The
# release is pinned, so that a new finding in PyTorch does not fail an unrelated change.
torch_packages=(python=3.12 'pytorch=2.13=cpu_generic*' numpy)

setup_torch() {
    local home=$build/torch
    if [[ -n ${SAMEBITS_TORCH_PYTHON-} ]]; then
        return
    elif [[ $(cat "$home/installed.txt" 2>/dev/null) != "${torch_packages[*]}" ]]; then
        if ! have micromamba; then
            [[ ${parts[*]} != torch && -z ${CI-} ]] ||
                die "the torch tests need micromamba, or SAMEBITS_TORCH_PYTHON"
            return
        fi
        say "installing PyTorch in $home"
        rm -rf "$home"
        quietly micromamba create -y --no-pyc -p "$home" --override-channels -c conda-forge \
            "${torch_packages[@]}" || die_with_log "could not install PyTorch"
        echo "${torch_packages[*]}" >"$home/installed.txt"
    fi
    export SAMEBITS_TORCH_PYTHON=$home/bin/python
}
