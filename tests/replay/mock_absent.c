/* The driver's functions that the library looks up, and that no test's program leads it to use. */
enum { NOT_SUPPORTED = 801 };

#define ABSENT(name)                                                                               \
    int name(void);                                                                                \
    int name(void) {                                                                               \
        return NOT_SUPPORTED;                                                                      \
    }

ABSENT(cuGraphChildGraphNodeGetGraph)
ABSENT(cuGraphKernelNodeGetAttribute)
ABSENT(cuGraphMemAllocNodeGetParams)
ABSENT(cuGraphMemFreeNodeGetParams)
ABSENT(cuKernelGetFunction)
ABSENT(cuMemsetD2D16Async)
ABSENT(cuMemsetD2D8Async)
