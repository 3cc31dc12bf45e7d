#include "watch/cuda/launch.h"

void launch_add_attribute(launch *l, CUlaunchAttribute attribute) {
    switch (attribute.id) {
    case CU_LAUNCH_ATTRIBUTE_COOPERATIVE:
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
    case CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION:
    case CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
        if (l->attribute_count < COUNT(l->attributes)) {
            l->attributes[l->attribute_count++] = attribute;
        }
        break;
    default:
        break;
    }
}

static void copy_buffer(launch *l, void **extra) {
    const void *buffer = NULL;
    for (; extra != NULL && (uintptr_t)extra[0] != CU_LAUNCH_PARAM_END_AS_INT; extra += 2) {
        if ((uintptr_t)extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT) {
            buffer = extra[1];
        } else if ((uintptr_t)extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT) {
            l->argument_bytes = *(const size_t *)extra[1];
        }
    }
    l->arguments = zeroed(l->argument_bytes, 1);
    if (buffer != NULL) {
        memcpy(l->arguments, buffer, l->argument_bytes);
    }
}

static void copy_parameters(launch *l, const kernel *k, void **parameters) {
    for (size_t i = 0; i < k->parameters.count; i++) {
        span place = k->parameters.items[i];
        l->argument_bytes = greatest(l->argument_bytes, place.address + place.bytes);
    }
    l->arguments = zeroed(l->argument_bytes, 1);
    l->parameters = zeroed(k->parameters.count, sizeof(void *));
    for (size_t i = 0; i < k->parameters.count; i++) {
        span place = k->parameters.items[i];
        l->parameters[i] = memcpy(l->arguments + place.address, parameters[i], place.bytes);
    }
}

uint64_t launch_word(const launch *l, size_t offset) {
    uint64_t word = 0;
    if (offset + sizeof word <= l->argument_bytes) {
        memcpy(&word, l->arguments + offset, sizeof word);
    }
    return word;
}

void launch_copy_arguments(launch *l, const kernel *k, void **parameters, void **extra) {
    if (parameters != NULL) {
        copy_parameters(l, k, parameters);
    } else {
        copy_buffer(l, extra);
    }
    for (size_t offset = 0; offset + 8 <= l->argument_bytes; offset += 4) {
        uint64_t word = launch_word(l, offset);
        /* A packed pointer counts only if it is known, since two small numbers look like one. */
        if (offset % 8 == 0 ? word >> 20 != 0 && word >> 57 == 0 : memory_at(word) != NULL) {
            APPEND(l->pointers, word);
        }
    }
}

bool launch_has_word(const launch *l, uint64_t word) {
    for (size_t offset = 0; offset + 8 <= l->argument_bytes; offset += 8) {
        if (launch_word(l, offset) == word) {
            return true;
        }
    }
    return false;
}

void launch_free(launch *l) {
    free(l->arguments);
    free(l->parameters);
    CLEAR(l->pointers);
    *l = (launch){0};
}

bool launch_start(gpu *g, const launch *l) {
    const launch_key *key = &l->key;
    CUlaunchAttribute attributes[COUNT(l->attributes)];
    memcpy(attributes, l->attributes, sizeof attributes);
    CUlaunchConfig config = {key->grid[0],  key->grid[1],      key->grid[2],      key->block[0],
                             key->block[1], key->block[2],     key->shared_bytes, g->stream,
                             attributes,    l->attribute_count};
    size_t bytes = l->argument_bytes;
    void *extra[] = {as_pointer(CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT), l->arguments,
                     as_pointer(CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT), &bytes, NULL};
    bool packed = l->parameters == NULL && bytes > 0;
    return driver.cuLaunchKernelEx(&config, key->function, l->parameters, packed ? extra : NULL) ==
           CUDA_SUCCESS;
}
