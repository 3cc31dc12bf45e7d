/* What the shared headers expect of C's library and of plugin.h, in OpenCL C. The host defines the
 * numbers of SB_MAX_RANK and the dtypes. */
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF

/* Macros, because some compilers already have types of these names. */
#define uint8_t uchar
#define uint16_t ushort
#define uint32_t uint
#define uint64_t ulong
#define int8_t char
#define int32_t int
#define int64_t long
#define sb_dtype int

#undef fmaf
#undef sqrtf
#undef memcpy
#define fmaf fma
#define sqrtf sqrt
#define memcpy sb_copy_bytes

/* Only bit casts use it, and compilers reduce those to a move. */
static inline void sb_copy_bytes(void *to, const void *from, int size) {
    for (int i = 0; i < size; i++) {
        ((uchar *)to)[i] = ((const uchar *)from)[i];
    }
}
