#include "harness/exec/capacity.h"

#include "harness/exec/sample.h"

static sb_status need(const sb_device *device, const char *where, double bytes, const char *what,
                      sb_message *why) {
    double available = bytes < SB_SMALL_MEMORY ? bytes : (double)device->available();
    if (bytes <= available) {
        return SB_OK;
    }
    return sb_say(why, SB_OUT_OF_MEMORY, "out of %s memory for %s: %.2f GiB needed, %.2f GiB free",
                  where, what, bytes / 0x1p30, available / 0x1p30);
}

sb_status sb_need_host_memory(double bytes, const char *what, sb_message *why) {
    return need(sb_host_device(), "host", bytes, what, why);
}

int64_t sb_output_elements(const sb_spec *spec) {
    int64_t elements = 0;
    for (int t = 0; t < spec->tensor_count; t++) {
        elements += sb_is_output(spec->tensors[t].role) ? sb_element_count(&spec->tensors[t]) : 0;
    }
    return elements;
}

double sb_truth_bytes(const sb_spec *spec) {
    return (double)sb_output_elements(spec) * (3 * sizeof(double) + 2);
}

static double idle_bytes(const sb_context *ctx) {
    double bytes = 0;
    for (int i = 0; i < SB_BLOCKS; i++) {
        bytes += ctx->blocks[i].in_use ? 0 : (double)ctx->blocks[i].bytes;
    }
    return bytes;
}

sb_status sb_check_capacity(sb_fixture *fixture, const sb_impl *impl, bool judged,
                            sb_message *why) {
    const sb_spec *spec = &fixture->c.spec;
    bool large = judged && sb_is_large(fixture);
    bool runs = impl != NULL && !(large && impl->module->scalar);
    double host = judged && !large && !fixture->has_truth ? sb_truth_bytes(spec) : 0;
    double arena = 0;
    for (int t = 0; t < spec->tensor_count; t++) {
        const sb_tensor *tensor = &spec->tensors[t];
        double size = sb_dtype_size(tensor->dtype);
        double bytes = size * (double)sb_element_count(tensor);
        if (!sb_is_output(tensor->role)) {
            host += fixture->inputs.at[t].data == NULL ? bytes : 0;
            int copies = sb_sharing_output(spec, t) < 0 ? 2 : 1;
            arena += runs ? copies * size * (double)sb_tensor_span(tensor) : 0;
        } else if (impl != NULL && !runs) {
            host += fixture->has_portable ? 0 : bytes;
        } else if (tensor->role == SB_OUTPUT && runs) {
            host += bytes;
            arena += 3 * size * (double)sb_tensor_span(tensor);
        }
    }
    arena -= runs ? idle_bytes(impl->module->ctx) : 0;
    if (!runs || impl->module->api->device == SB_HOST) {
        return sb_need_host_memory(host + arena, "the case", why);
    }
    sb_status status = sb_need_host_memory(host, "the case", why);
    return status == SB_OK ? need(&impl->module->ctx->device, "GPU", arena, "the case", why)
                           : status;
}
