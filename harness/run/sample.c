#include "harness/run/sample.h"

#include "harness/run/places.h"

#include <stdlib.h>

static bool has_given_outputs(const sb_case *c) {
    bool any = false;
    for (int t = 0; t < c->spec.tensor_count; t++) {
        any |= c->tensors[t].expected.array.data != NULL || c->tensors[t].observed_count > 0;
    }
    return any;
}

bool sb_is_sampled(sb_fixture *fixture) {
    if (!fixture->has_parts && !has_given_outputs(&fixture->c)) {
        fixture->part_count =
            sb_choose_parts(&fixture->c.spec, sb_sampling_threshold(), &fixture->parts);
    }
    fixture->has_parts = true;
    return fixture->part_count > 0;
}

bool sb_sample_array(const sb_fixture *fixture, size_t index, int tensor, const sb_array *whole,
                     sb_array *part) {
    const sb_part *where = &fixture->parts[index];
    if (!sb_array_init(part, &where->spec.tensors[tensor], whole->dtype)) {
        return false;
    }
    sb_copy_part(&fixture->c.spec, where, tensor, whole->data, part->data,
                 (size_t)sb_dtype_size(whole->dtype), false);
    return true;
}

static sb_status derive_part(const sb_fixture *parent, sb_fixture *derived, int64_t index) {
    sb_case_outline(&derived->c, &parent->c);
    derived->c.spec = parent->parts[index].spec;
    derived->has_parts = true; /* and none of them */
    for (int t = 0; t < parent->c.spec.tensor_count; t++) {
        if (parent->c.spec.tensors[t].role == SB_INPUT &&
            !sb_sample_array(parent, (size_t)index, t, &parent->inputs.at[t],
                             &derived->inputs.at[t])) {
            return SB_OUT_OF_MEMORY;
        }
    }
    return sb_fixture_resolve(derived);
}

sb_status sb_sample_part(sb_fixture *fixture, size_t index, sb_fixture **part, sb_message *why) {
    sb_status status =
        sb_fixture_derive(fixture, "a sample", derive_part, (int64_t)index, part, why);
    /* That is no refusal of the kernel's, and must not read as one. */
    return status == SB_UNSUPPORTED ? sb_say(why, SB_OUT_OF_MEMORY, "cannot sample this case")
                                    : status;
}

sb_status sb_sample_truth(sb_fixture *fixture, sb_message *why) {
    size_t count = fixture->part_count;
    sb_eval *evals = sb_calloc(count, sizeof *evals);
    sb_status status = SB_OK;
    for (size_t i = 0; i < count && status == SB_OK; i++) {
        sb_fixture *part;
        status = sb_sample_part(fixture, i, &part, why);
        evals[i] = (sb_eval){.spec = &part->c.spec, .inputs = part->inputs.at};
    }
    bool ok = status == SB_OK && sb_sampled_start(&fixture->eval);
    if (ok) {
#pragma omp parallel for schedule(dynamic) reduction(&& : ok)
        for (size_t i = 0; i < count; i++) {
            ok = ok && sb_evaluate(&evals[i]);
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (ok) {
            sb_sampled_add(&fixture->eval, &fixture->parts[i], &evals[i]);
        }
        sb_eval_free(&evals[i]);
    }
    free(evals);
    if (ok) {
        sb_sampled_finish(&fixture->eval);
    }
    return ok || status != SB_OK ? status : sb_no_memory(why, "the reference");
}

sb_status sb_sample_portable(sb_fixture *fixture, sb_arrays *outputs, sb_message *why) {
    const sb_spec *spec = &fixture->c.spec;
    for (int t = 0; t < spec->tensor_count; t++) {
        if (sb_is_output(spec->tensors[t].role) &&
            !sb_array_init_zero(&outputs->at[t], &spec->tensors[t])) {
            return sb_no_memory(why, "the cpu backend's outputs");
        }
    }
    sb_status status = SB_OK;
    for (size_t i = 0; i < fixture->part_count && status == SB_OK; i++) {
        sb_fixture *part;
        const sb_arrays *bits;
        status = sb_sample_part(fixture, i, &part, why);
        status = status == SB_OK ? sb_fixture_portable(part, &bits, why) : status;
        for (int t = 0; t < spec->tensor_count && status == SB_OK; t++) {
            if (outputs->at[t].data != NULL) {
                sb_copy_part(spec, &fixture->parts[i], t, outputs->at[t].data, bits->at[t].data,
                             (size_t)sb_dtype_size(spec->tensors[t].dtype), true);
            }
        }
    }
    return status;
}
