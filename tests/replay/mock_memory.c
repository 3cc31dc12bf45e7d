/* The mock driver's start and its memory. */
#include "tests/replay/mock.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

CUpti_CallbackFunc mock_callback;
bool mock_enabled[CUPTI_DRIVER_TRACE_CBID_SIZE];
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

void mock_lock(void) {
    pthread_mutex_lock(&lock);
}

void mock_unlock(void) {
    pthread_mutex_unlock(&lock);
}

void mock_tell(CUpti_CallbackId id, const void *parameters, const char *symbol, CUresult *result) {
    CUpti_CallbackData data = {result != NULL ? CUPTI_API_EXIT : CUPTI_API_ENTER,
                               .functionParams = parameters, .functionReturnValue = result,
                               .symbolName = symbol, .context = MOCK_CONTEXT};
    if (mock_enabled[id]) {
        mock_callback(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
    }
}

typedef struct {
    uint64_t start, bytes;
    CUmemorytype type;
    bool managed;
    bool mapped; /* it outlives the context */
} allocation;

static LIST(allocation) allocations;
static uint64_t capacity = 8ULL << 30, used;

CUresult cuInit(unsigned Flags) {
    const char *megabytes = getenv("MOCK_MEGABYTES"), *path = getenv("CUDA_INJECTION64_PATH");
    capacity = megabytes != NULL ? strtoull(megabytes, NULL, 10) << 20 : capacity;
    if (path != NULL) {
        ((int (*)(void))dlsym(dlopen(path, RTLD_NOW), "InitializeInjection"))();
    }
    return CUDA_SUCCESS;
}

static uint64_t reserve(size_t bytes, int access) {
    return (uint64_t)mmap(NULL, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static CUresult allocate(void *address, size_t bytes, CUmemorytype type, bool managed) {
    if (type == CU_MEMORYTYPE_DEVICE && bytes > capacity - used) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    used += type == CU_MEMORYTYPE_DEVICE ? bytes : 0;
    uint64_t start = reserve(bytes, PROT_READ | PROT_WRITE);
    APPEND(allocations, (allocation){start, bytes, type, managed});
    memcpy(address, &start, sizeof start);
    return CUDA_SUCCESS;
}

static allocation *allocation_at(uint64_t address) {
    for (size_t i = 0; i < allocations.count; i++) {
        if (address - allocations.items[i].start < allocations.items[i].bytes) {
            return &allocations.items[i];
        }
    }
    return NULL;
}

static CUresult protect(uint64_t start, size_t bytes, int access) {
    return mprotect(as_pointer(start), bytes, access) == 0 ? CUDA_SUCCESS
                                                           : CUDA_ERROR_INVALID_VALUE;
}

static CUresult release(uint64_t address) {
    allocation *found = allocation_at(address), freed = *found;
    *found = allocations.items[--allocations.count];
    used -= freed.type == CU_MEMORYTYPE_DEVICE ? freed.bytes : 0;
    return protect(freed.start, freed.bytes, PROT_NONE);
}

uint32_t *mock_hidden_memory(size_t bytes) {
    uint32_t *memory = NULL;
    allocate(&memory, bytes, CU_MEMORYTYPE_DEVICE, false);
    return memory;
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
    TRACED(cuMemGetInfo_v2, (*free = capacity - used, *total = capacity, 0), free, total);
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
    TRACED(cuMemAlloc_v2, allocate(dptr, bytesize, CU_MEMORYTYPE_DEVICE, false), dptr, bytesize);
}

CUresult cuMemAllocPitch(CUdeviceptr *dptr, size_t *pPitch, size_t WidthInBytes, size_t Height,
                         unsigned ElementSizeBytes) {
    *pPitch = (WidthInBytes + 511) / 512 * 512;
    TRACED(cuMemAllocPitch_v2, allocate(dptr, *pPitch * Height, CU_MEMORYTYPE_DEVICE, false), dptr,
           pPitch, WidthInBytes, Height, ElementSizeBytes);
}

CUresult cuMemAllocManaged(CUdeviceptr *dptr, size_t bytesize, unsigned flags) {
    TRACED(cuMemAllocManaged, allocate(dptr, bytesize, CU_MEMORYTYPE_DEVICE, true), dptr, bytesize,
           flags);
}

CUresult cuMemAllocAsync(CUdeviceptr *dptr, size_t bytesize, CUstream hStream) {
    TRACED(cuMemAllocAsync, allocate(dptr, bytesize, CU_MEMORYTYPE_DEVICE, false), dptr, bytesize,
           hStream);
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags) {
    TRACED(cuMemHostAlloc, allocate(pp, bytesize, CU_MEMORYTYPE_HOST, false), pp, bytesize, Flags);
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned Flags) {
    TRACED(cuMemHostRegister_v2,
           (APPEND(allocations, (allocation){(uint64_t)p, bytesize, CU_MEMORYTYPE_HOST}), 0), p,
           bytesize, Flags);
}

CUresult cuMemFree(CUdeviceptr dptr) {
    TRACED(cuMemFree_v2, release(dptr), dptr);
}

CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream) {
    TRACED(cuMemFreeAsync, release(dptr), dptr, hStream);
}

CUresult cuMemFreeHost(void *p) {
    TRACED(cuMemFreeHost, release((uint64_t)p), p);
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *pHandle, CUdeviceptr dptr) {
    TRACED(cuIpcGetMemHandle, CUDA_SUCCESS, pHandle, dptr);
}

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags) {
    *ptr = reserve(size, PROT_NONE);
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size) {
    return protect(ptr, size, PROT_NONE);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *prop, unsigned long long flags) {
    static CUmemGenericAllocationHandle last;
    TRACED(cuMemCreate, size > capacity - used ? CUDA_ERROR_OUT_OF_MEMORY : (*handle = ++last, 0),
           handle, size, prop, flags);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *prop,
                                                CUmemGenericAllocationHandle handle) {
    prop->location = (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, 0};
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
    TRACED(cuMemMap,
           (used += size,
            APPEND(allocations, (allocation){ptr, size, CU_MEMORYTYPE_DEVICE, .mapped = true}), 0),
           ptr, size, offset, handle, flags);
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count) {
    TRACED(cuMemSetAccess, protect(ptr, size, PROT_READ | PROT_WRITE), ptr, size, desc, count);
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size) {
    TRACED(cuMemUnmap, release(ptr), ptr, size);
}

CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute *attributes,
                                void **data, CUdeviceptr ptr) {
    mock_lock();
    const allocation *a = allocation_at(ptr);
    for (unsigned i = 0; i < numAttributes && a != NULL; i++) {
        CUpointer_attribute asked = attributes[i];
        if (asked == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
            *(unsigned *)data[i] = a->type;
        } else if (asked == CU_POINTER_ATTRIBUTE_IS_MANAGED) {
            *(bool *)data[i] = a->managed;
        } else if (asked == CU_POINTER_ATTRIBUTE_MAPPED) {
            *(bool *)data[i] = true;
        } else if (asked == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) {
            *(uint64_t *)data[i] = ptr;
        } else if (asked == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) {
            *(uint64_t *)data[i] = a->start;
        } else if (asked == CU_POINTER_ATTRIBUTE_RANGE_SIZE) {
            *(uint64_t *)data[i] = a->bytes;
        }
    }
    mock_unlock();
    return CUDA_SUCCESS;
}

/* The mock has one context, which is always current. */

CUresult cuCtxGetCurrent(CUcontext *pctx) {
    *pctx = MOCK_CONTEXT;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
    return ctx == MOCK_CONTEXT ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxPopCurrent(CUcontext *pctx) {
    return cuCtxGetCurrent(pctx);
}

static CUresult reset(void) {
    if (mock_callback != NULL) {
        mock_callback(NULL, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
                      &(CUpti_ResourceData){MOCK_CONTEXT});
    }
    for (size_t i = allocations.count; i-- > 0;) {
        if (!allocations.items[i].mapped) {
            release(allocations.items[i].start);
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice dev) {
    TRACED(cuDevicePrimaryCtxReset_v2, reset(), dev);
}

CUresult cuCtxGetDevice(CUdevice *device) {
    *device = 0;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    *pi = attrib == CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
    snprintf(name, len, "Mock GPU");
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **pStr) {
    *pStr = "CUDA_ERROR";
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    return CUDA_SUCCESS;
}
