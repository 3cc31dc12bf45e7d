# shellcheck shell=bash
# PoCL is the device. Khronos's headers only check the backend's own declarations.

need_opencl() {
    [[ -e /etc/OpenCL/vendors/pocl.icd ]] || missing+=(pocl-opencl-icd ocl-icd-libopencl1)
    [[ -e /usr/include/CL/cl_icd.h ]] || missing+=(opencl-c-headers)
}
