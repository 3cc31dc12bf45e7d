/* cuDNN 9.8 and later can plan for a GPU that is only described to them. */
#include "tests/cudnn/stand_in.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum { MAX_ITEMS = 24, ATTRIBUTE_LIMIT = 4096 };

static const char h100[] =
    "{\"deviceVer\":900,\"multiProcessorCount\":132,\"warpSize\":32,\"driverVer\":13000,"
    "\"maxSharedMemoryPerBlock\":49152,\"maxSharedMemoryPerBlockOptin\":232448,"
    "\"reservedSharedMemoryPerBlock\":1024,\"oversizedSharedMemoryPerBlock\":0,"
    "\"maxRegistersPerSM\":65536,\"regsPerBlock\":65536,\"maxCtasPerSM\":32,"
    "\"maxThreadsPerBlock\":1024,\"maxThreadsPerSM\":2048,\"maxBlockSize\":[1024,1024,64],"
    "\"maxGridSize\":[2147483647,65535,65535],\"totalGlobalMem\":85000000000,"
    "\"l2CacheSize\":52428800,\"smClockRateKHz\":1980000,\"memClockRateKHz\":2619000,"
    "\"supportCoopLaunch\":1,\"pciDeviceId\":0,\"isTccDriver\":0,\"cudaDeviceId\":0,"
    "\"deviceName\":\"H100\"}";

/* NVRTC never frees what it allocates on loading. The name is the leak checker's. */
// NOLINTBEGIN(bugprone-reserved-identifier)
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) {
    return "leak:libnvrtc";
}
// NOLINTEND(bugprone-reserved-identifier)

static sb_cudnn_api real;
static cudnnBackendDescriptor_t device;
static cudnnBackendDescriptor_t newest_plan;
static int64_t tensor_ids[ATTRIBUTE_LIMIT]; /* by the attribute of an operation that holds each */
static int64_t pack_ids[MAX_ITEMS];
static void *pack_addresses[MAX_ITEMS];

static cudnnStatus_t create(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t *made) {
    cudnnStatus_t status = real.cudnnBackendCreateDescriptor(type, made);
    if (type == CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR) {
        tensor_ids[CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC] = 0;
    }
    newest_plan = type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR ? *made : NULL;
#if CUDNN_VERSION >= 90800
    if (type == CUDNN_BACKEND_ENGINE_DESCRIPTOR || type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
        return real.cudnnBackendSetAttribute(*made,
                                             type == CUDNN_BACKEND_ENGINE_DESCRIPTOR
                                                 ? CUDNN_ATTR_ENGINE_DEVICEPROP
                                                 : CUDNN_ATTR_ENGINEHEUR_DEVICEPROP,
                                             CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &device);
    }
#endif
    return status;
}

static cudnnStatus_t set(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                         cudnnBackendAttributeType_t type, int64_t count, const void *values) {
    if (type == CUDNN_TYPE_HANDLE) {
        cr_assert_eq(*(const cudnnHandle_t *)values, sb_cudnn.handle);
        return CUDNN_STATUS_SUCCESS;
    }
    if (name == CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS) {
        memcpy(pack_ids, values, count * sizeof *pack_ids);
    } else if (name == CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS) {
        memcpy(pack_addresses, values, count * sizeof *pack_addresses);
    } else if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR &&
               name >= CUDNN_ATTR_OPERATION_NORM_FWD_MODE) {
        cr_assert_eq(real.cudnnBackendGetAttribute(*(void *const *)values,
                                                   CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1,
                                                   NULL, &tensor_ids[name]),
                     CUDNN_STATUS_SUCCESS);
    }
    return real.cudnnBackendSetAttribute(descriptor, name, type, count, values);
}

/* Finalizing a plan loads its kernels, which takes a driver. */
static cudnnStatus_t finalize(cudnnBackendDescriptor_t descriptor) {
    if (descriptor != newest_plan) {
        return real.cudnnBackendFinalize(descriptor);
    }
    if (stand_in.plans_to_refuse > 0) {
        stand_in.plans_to_refuse--;
        return CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED;
    }
    stand_in.plans_built++;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t get(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                         cudnnBackendAttributeType_t type, int64_t limit, int64_t *count,
                         void *values) {
    if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
        *(int64_t *)values = 512;
        return CUDNN_STATUS_SUCCESS;
    }
    if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE && stand_in.nondeterministic) {
        *count = 1;
        *(cudnnBackendNumericalNote_t *)values = CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
        return CUDNN_STATUS_SUCCESS;
    }
    return real.cudnnBackendGetAttribute(descriptor, name, type, limit, count, values);
}

void *stand_in_address(cudnnBackendAttributeName_t attribute) {
    for (int i = 0; i < MAX_ITEMS; i++) {
        if (pack_ids[i] == tensor_ids[attribute]) {
            return pack_addresses[i];
        }
    }
    return NULL;
}

static cudnnStatus_t execute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                             cudnnBackendDescriptor_t pack) {
    cr_assert(handle && plan && pack);
    const float *eps = stand_in_address(CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC);
    stand_in.eps = eps ? *eps : 0;
    return CUDNN_STATUS_SUCCESS;
}

void use_graph_stand_in(void) {
    /* The norm engines offer themselves only if a driver library loads. The toolkit's stub does. */
    if (!dlopen("libcuda.so.1", RTLD_NOW) &&
        !dlopen(CUDA_ROOT "/lib64/stubs/libcuda.so", RTLD_NOW)) {
        cr_skip_test("neither a CUDA driver nor the toolkit's stub is installed");
    }
    /* cuDNN unloads NVRTC when no engine needs it, and its leaks could then not be told from ours.
     */
    char nvrtc[32];
    snprintf(nvrtc, sizeof nvrtc, "libnvrtc.so.%d", CUDART_VERSION / 1000);
    dlopen(nvrtc, RTLD_NOW);
    use_stand_in();
    if (CUDNN_VERSION < 90800 || sb_cudnn.cudnnGetVersion() < 90800) {
        cr_skip_test("planning with no GPU needs cuDNN 9.8");
    }
    real = sb_cudnn;
#if CUDNN_VERSION >= 90800
    real.cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &device);
    real.cudnnBackendSetAttribute(device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                  CUDNN_TYPE_CHAR, (int64_t)strlen(h100), h100);
#endif
    cr_assert_eq(real.cudnnBackendFinalize(device), CUDNN_STATUS_SUCCESS, "%s", h100);
    sb_cudnn.cudnnBackendCreateDescriptor = create;
    sb_cudnn.cudnnBackendSetAttribute = set;
    sb_cudnn.cudnnBackendFinalize = finalize;
    sb_cudnn.cudnnBackendGetAttribute = get;
    sb_cudnn.cudnnBackendExecute = execute;
}
