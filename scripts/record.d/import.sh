# shellcheck shell=bash disable=SC2154
# A PyTorch workload's cuDNN log, imported and run. It needs torch and torchvision in $PYTHON.

# The numbered engines are left out.
part_import() {
    local log cases=$runs/import-cases.txt
    log=$(mktemp)
    CUDNN_LOGLEVEL_DBG=3 CUDNN_LOGDEST_DBG=$log \
        "${PYTHON:-python3}" "$root/scripts/record.d/import_workload.py" >"$runs/import-log.txt" 2>&1
    echo "the workload: exit $?, $(wc -c <"$log") bytes of log" >>"$runs/import-log.txt"
    if "$samebits" import cudnn-log "$log" --out "$cases" 2>>"$runs/import-log.txt"; then
        keep import run "$cases" --tier full --kernel '*/[!e]*'
    fi
    rm -f "$log"
    cat "$runs/import-log.txt" >&2
}
