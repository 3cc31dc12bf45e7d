/* The tiled kernel's instances, in a file of their own so that they compile in parallel. */
#include "kernels/cuda/contraction_tiles.cuh"

#define INSTANTIATE(T)                                                                             \
    template sb_status sb_launch_tiles(const sb_call *, sb_message *,                              \
                                       const sb_product<T, int32_t> &, int);                       \
    template sb_status sb_launch_tiles(const sb_call *, sb_message *,                              \
                                       const sb_product<T, int64_t> &, int);

INSTANTIATE(float)
INSTANTIATE(double)
INSTANTIATE(__half)
INSTANTIATE(__nv_bfloat16)
