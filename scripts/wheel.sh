# shellcheck shell=bash disable=SC2154
# The part of scripts/package that makes the wheel. meson-python builds it with conda-forge's GCC,
# against the oldest glibc that it serves, and auditwheel copies in the libraries that it needs.

wheel_glibc=2.28
wheel_home=$build/wheel
toolchain=$wheel_home/toolchain
wheel_tools=$wheel_home/tools

need_wheel_tools() {
    have micromamba || die "the wheel needs micromamba, to install a compiler for glibc $wheel_glibc"
    "$system_python" -c 'import ensurepip' &>/dev/null || missing+=(python3-venv)
}

install_wheel_tools() {
    local pins=$root/scripts/wheel-requirements.txt
    cmp -s "$pins" "$wheel_tools/installed.txt" && return
    say "installing meson-python and auditwheel in $wheel_tools"
    quietly "$system_python" -m venv "$wheel_tools" || die_with_log "could not create $wheel_tools"
    quietly "$wheel_tools/bin/python" -m pip install --no-compile -r "$pins" ||
        die_with_log "pip failed"
    cp "$pins" "$wheel_tools/installed.txt"
}

install_toolchain() {
    local platform=linux-64 packages
    [[ $(uname -m) == x86_64 ]] || platform=linux-$(uname -m)
    packages=("gcc_impl_$platform=12" "gxx_impl_$platform=12" "sysroot_$platform=$wheel_glibc")
    [[ $(cat "$toolchain/installed.txt" 2>/dev/null) != "${packages[*]}" ]] || return 0
    say "installing GCC for glibc $wheel_glibc in $toolchain"
    rm -rf "$toolchain"
    quietly micromamba create -y -p "$toolchain" --override-channels -c conda-forge \
        "${packages[@]}" || die_with_log "could not install the compiler"
    echo "${packages[*]}" >"$toolchain/installed.txt"
}

# cJSON and xxHash are the system's. They get a folder of their own, so that the compiler sees none
# of the system's glibc. auditwheel refuses a cJSON that needs a newer one.
lend_libraries() {
    local lent=$wheel_home/lent
    mkdir -p "$lent"
    ln -sf "$(pkg-config --variable=includedir libcjson)/cjson/cJSON.h" \
        "$(pkg-config --variable=libdir libcjson)/libcjson.so" \
        "$(pkg-config --variable=includedir libxxhash)/xxhash.h" "$lent"
    # shellcheck disable=SC2016 # these are pkg-config's variables
    printf '%s\n' 'Name: lent' 'Description: lent' 'Version: 0' 'Cflags: -I${pcfiledir}' \
        >"$lent/libxxhash.pc"
    # shellcheck disable=SC2016
    cat "$lent/libxxhash.pc" - <<<'Libs: -L${pcfiledir} -lcjson' >"$lent/libcjson.pc"
}

# build_wheel FOLDER: leaves there a wheel that runs only on this machine.
build_wheel() {
    local tool options=() extra archs
    tool=$toolchain/bin/$(uname -m)-conda-linux-gnu
    if find_nvcc; then
        archs=$(choose_gpu_archs) || exit 3
        options=(-Dcuda=enabled "-Dgpu_archs=$archs")
    else
        options=(-Dcuda=disabled)
    fi
    read -ra extra <<<"${SAMEBITS_MESON_ARGS:-}"
    options+=("${extra[@]}")
    say "building the wheel; its progress is in $log"
    quietly env PATH="$wheel_tools/bin:$PATH" CC="${tool@Q}-gcc" AR="${tool@Q}-ar" \
        NVCC_PREPEND_FLAGS="-ccbin $tool-g++" PKG_CONFIG_PATH= PKG_CONFIG_LIBDIR="$wheel_home/lent" \
        "$wheel_tools/bin/python" -m build --wheel --no-isolation --outdir "$1" \
        "-Cbuild-dir=$wheel_home/meson" "${options[@]/#/-Csetup-args=}" "$root" ||
        die_with_log "the build failed"
}

# wheel_tool MODULE ARGS...
wheel_tool() {
    quietly env PATH="$wheel_tools/bin:$PATH" "$wheel_tools/bin/python" -m "$@" ||
        die_with_log "$1 failed"
}

# add_wheel_notices PREFIX
add_wheel_notices() {
    local notices=$1/share/doc/samebits/third-party gomp=("$toolchain"/conda-meta/libgomp-*.json)
    add_own_notices "$1"
    add_notice "$1" "$wheel_home/lent/libcjson.so"
    install -m 644 "$toolchain/share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION" "$notices/libgomp.txt"
    install -m 644 /usr/share/common-licenses/GPL-3 "$notices/"
    jq -r '"libgomp, from GCC \(.version) as conda-forge builds it"' "${gomp[0]}" \
        >>"$notices/SOURCES.txt"
}

make_wheel() {
    local folder=$work/wheel prefixes file
    install_wheel_tools
    install_toolchain
    lend_libraries
    build_wheel "$folder/built"
    describe_gpu_code "$wheel_home/meson"
    [[ -z $gpus || -f $wheel_home/meson/kernels/cudnn/cudnn.so ]] ||
        die "the wheel needs cuDNN 9's headers beside the CUDA toolkit's"

    wheel_tool wheel unpack --dest "$folder/tree" "$folder"/built/*.whl
    prefixes=("$folder"/tree/*/samebits/_prefix)
    add_wheel_notices "${prefixes[0]}"
    # This compiler writes its own folder into all that it links.
    for file in "${prefixes[0]}"/{bin/samebits,lib/samebits/*.so}; do
        patchelf --remove-rpath "$file"
    done
    wheel_tool wheel pack --dest-dir "$folder" "$folder"/tree/*
    # Python loads the library through ctypes, so one wheel serves every version.
    wheel_tool wheel tags --remove --python-tag py3 --abi-tag none \
        ${suffix:+--build "0${suffix#-}"} "$folder"/*.whl
    AUDITWHEEL_LD_LIBRARY_PATH=$toolchain/lib wheel_tool auditwheel repair --only-plat \
        --plat "manylinux_${wheel_glibc/./_}_$(uname -m)" --wheel-dir "$work" "$folder"/*.whl
    made=$(basename "$work"/*.whl)
    (($(stat -c %s "$work/$made") <= 100000000)) ||
        die "$made is over PyPI's limit of 100 MB; narrow SAMEBITS_GPU_ARCHS"
}
