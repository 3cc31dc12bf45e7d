/* Real modules, whose symbol tables the mock driver shows to the library. */
#include <cstdio>

#if defined(VARIABLES)
__device__ unsigned counter;

extern "C" __global__ void counts() {
    counter++;
}

extern "C" __global__ void prints() {
    printf("hello\n");
}
#else
extern "C" __global__ void allocates(void **out) {
    *out = malloc(4);
}
#endif
