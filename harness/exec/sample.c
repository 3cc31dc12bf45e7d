#include "harness/exec/sample.h"

#include "reference/rows.h"

static bool has_given_outputs(const sb_case *c) {
    bool any = false;
    for (int t = 0; t < c->spec.tensor_count; t++) {
        any |= c->tensors[t].expected.array.data != NULL || c->tensors[t].observed_count > 0;
    }
    return any;
}

bool sb_is_large(sb_fixture *fixture) {
    if (!fixture->has_parts && fixture->c.supplied == NULL && !has_given_outputs(&fixture->c)) {
        fixture->part_count =
            sb_choose_parts(&fixture->c.spec, sb_sampling_threshold(), &fixture->parts);
    }
    fixture->has_parts = true;
    return fixture->part_count > 0;
}

bool sb_sample_array(const sb_fixture *fixture, const sb_part *part, int tensor,
                     const sb_array *whole, sb_array *box) {
    if (!sb_array_init(box, &part->spec.tensors[tensor], whole->dtype)) {
        return false;
    }
    sb_copy_part(&fixture->c.spec, part, tensor, whole->data, box->data,
                 (size_t)sb_dtype_size(whole->dtype), false);
    return true;
}

static bool cut_inputs(const sb_fixture *fixture, const sb_part *part, sb_arrays *inputs) {
    for (int t = 0; t < part->spec.tensor_count; t++) {
        if (part->spec.tensors[t].role == SB_INPUT &&
            !sb_sample_array(fixture, part, t, &fixture->inputs.at[t], &inputs->at[t])) {
            return false;
        }
    }
    return true;
}

bool sb_evaluate_part(const sb_fixture *fixture, const sb_part *part, sb_part_truth *truth) {
    *truth = (sb_part_truth){.eval = {.spec = &part->spec, .inputs = truth->inputs.at}};
    bool ok = cut_inputs(fixture, part, &truth->inputs) && sb_evaluate(&truth->eval);
    truth->eval.scale = fixture->eval.scale;
    return ok;
}

void sb_part_truth_free(sb_part_truth *truth) {
    sb_eval_free(&truth->eval);
    sb_arrays_free(&truth->inputs);
}

/* The samples are numbered first, and then all the tiles. */
static int64_t number_of(const sb_fixture *fixture, size_t index) {
    size_t samples = fixture->part_count;
    return index < samples ? (int64_t)index
                           : (int64_t)samples + fixture->kept.numbers[index - samples];
}

static void part_numbered(const sb_fixture *fixture, int64_t number, sb_part *part) {
    if (number < (int64_t)fixture->part_count) {
        *part = fixture->parts[number];
    } else {
        sb_tile(&fixture->tiling, number - (int64_t)fixture->part_count, part);
    }
}

void sb_known_part(const sb_fixture *fixture, size_t index, sb_part *part) {
    part_numbered(fixture, number_of(fixture, index), part);
}

static sb_status derive_part(const sb_fixture *parent, sb_fixture *derived, int64_t number) {
    sb_part part;
    part_numbered(parent, number, &part);
    sb_case_outline(&derived->c, &parent->c);
    derived->c.spec = part.spec;
    derived->has_parts = true; /* with a count of 0, so that it is not sampled again */
    return cut_inputs(parent, &part, &derived->inputs) ? sb_fixture_resolve(derived)
                                                       : SB_OUT_OF_MEMORY;
}

sb_status sb_sample_part(sb_fixture *fixture, size_t index, sb_fixture **part, sb_message *why) {
    return sb_fixture_derive(fixture, "a sample", derive_part, number_of(fixture, index), part,
                             why);
}

/* Adds the known parts to the truth. */
static bool add_parts(sb_fixture *fixture) {
    size_t end = sb_known_parts(fixture);
    bool ok = true;
#pragma omp parallel for schedule(dynamic) reduction(&& : ok) if (2 * end > (size_t)sb_thread_count())
    for (size_t i = 0; i < end; i++) {
        sb_part part;
        sb_part_truth truth;
        sb_known_part(fixture, i, &part);
        if (sb_evaluate_part(fixture, &part, &truth)) {
#pragma omp critical(sb_samples)
            sb_sampled_add(&fixture->eval, &part, &truth.eval);
        } else {
            ok = false;
        }
        sb_part_truth_free(&truth);
    }
    return ok;
}

sb_status sb_sample_truth(sb_fixture *fixture, sb_message *why) {
    if (!sb_sampled_start(&fixture->eval) || !add_parts(fixture)) {
        return sb_no_truth(&fixture->c.spec, why);
    }
    sb_sampled_finish(&fixture->eval);
    return SB_OK;
}

bool sb_keep_tiles(sb_fixture *fixture, const sb_kept_tiles *kept) {
    sb_eval *eval = &fixture->eval;
    sb_eval_free(eval);
    *eval = (sb_eval){.spec = eval->spec, .inputs = eval->inputs, .scale = eval->scale};
    fixture->kept = *kept;
    fixture->has_truth = sb_sampled_start(eval) && add_parts(fixture);
    if (!fixture->has_truth) {
        sb_eval_free(eval);
        fixture->kept = (sb_kept_tiles){0};
    }
    return fixture->has_truth;
}
