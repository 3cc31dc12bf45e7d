#include "tests/cudnn/check.h"
#include "reference/truth.h"
#include "tests/cudnn/stand_in.h"

#include <stdlib.h>

int draw(int limit) {
    return (int)(random() % limit);
}

/* The same seed gives tensors of one rank the same order of dims, and the same gaps. */
static void lay_out(sb_tensor *tensor, unsigned seed) {
    int order[SB_MAX_RANK] = {0};
    for (int d = 0; d < tensor->rank; d++) {
        int place = rand_r(&seed) % (d + 1);
        order[d] = order[place];
        order[place] = d;
    }
    int64_t stride = 1;
    for (int i = 0; i < tensor->rank; i++) {
        stride += rand_r(&seed) % 4 == 0;
        tensor->strides[order[i]] = stride;
        stride *= tensor->shape[order[i]];
    }
}

static void fill_inputs(job *j, sb_array *arrays) {
    for (int t = 0; t < j->spec.tensor_count; t++) {
        const sb_tensor *tensor = &j->spec.tensors[t];
        cr_assert(sb_array_init(&arrays[t], tensor, tensor->dtype));
        for (int64_t i = 0; i < arrays[t].count; i++) {
            double value = (draw(16) - (strcmp(tensor->name, "running_var") == 0 ? -1 : 7.5)) / 4;
            sb_put(&arrays[t], i, tensor->role == SB_INPUT ? value : 0);
        }
        /* Elements that share an address have one value. */
        sb_array_scatter(&arrays[t], tensor, j->data[t]);
        sb_array_gather(&arrays[t], tensor, j->data[t]);
    }
    if (j->spec.op->forward) {
        sb_spec spec = j->spec;
        spec.op = spec.op->forward;
        cr_assert(sb_resolve(&spec, &j->why));
        sb_eval forward = {.spec = &spec, .inputs = arrays};
        cr_assert(sb_evaluate(&forward));
        for (int t = 0; t < j->spec.tensor_count; t++) {
            const sb_tensor *tensor = &j->spec.tensors[t];
            for (int64_t i = 0; tensor->role == SB_SAVED && i < arrays[t].count; i++) {
                sb_put(&arrays[t], i, forward.truth[sb_op_tensor(spec.op, tensor->name)].value[i]);
            }
        }
        sb_eval_free(&forward);
    }
    for (int t = 0; t < j->spec.tensor_count; t++) {
        sb_array_scatter(&arrays[t], &j->spec.tensors[t], j->data[t]);
    }
}

static void put_channels_last(sb_tensor *tensor) {
    int64_t stride = 1;
    for (int place = tensor->rank - 1; place >= 0; place--) {
        int d = place == 0 ? 0 : place == tensor->rank - 1 ? 1 : place + 1;
        tensor->strides[d] = stride;
        stride *= tensor->shape[d];
    }
}

bool check(const char *text) {
    return check_in(RANDOM_LAYOUT, text);
}

bool check_in(layout kind, const char *text) {
    job j;
    job_init(&j, text);
    unsigned seed = random();
    for (int t = 0; t < j.spec.tensor_count; t++) {
        if (kind == RANDOM_LAYOUT) {
            lay_out(&j.spec.tensors[t], draw(8) ? seed : random());
        } else if (kind == CHANNELS_LAST) {
            put_channels_last(&j.spec.tensors[t]);
        }
    }
    if (kind == ONE_ODD) {
        lay_out(&j.spec.tensors[draw(j.spec.tensor_count)], seed);
    }
    sb_status status = job_prepare(&j);
    if (status != SB_OK) {
        cr_assert_eq(status, SB_UNSUPPORTED, "%s: %s", text, j.why.text);
        return false;
    }
    job_allocate(&j);
    sb_array arrays[SB_MAX_TENSORS] = {0};
    fill_inputs(&j, arrays);
    cr_assert_eq(j.kernel.run(&j.call, &j.why), SB_OK, "%s: %s", text, j.why.text);
    cr_assert_eq(stand_in.stream, j.call.stream);
    stand_in.stream = NULL;

    sb_eval eval = {.spec = &j.spec, .inputs = arrays};
    cr_assert(sb_evaluate(&eval));
    sb_standard standard = {sb_default_accumulator(j.spec.dtype), SB_WORST_CASE};
    for (int t = 0; t < j.spec.tensor_count; t++) {
        if (j.spec.tensors[t].role == SB_OUTPUT || j.plan.optional_outputs >> t & 1) {
            sb_array_gather(&arrays[t], &j.spec.tensors[t], j.data[t]);
            cr_assert_eq(sb_compare(&eval, t, &arrays[t], standard).wrong, 0, "%s: %s is wrong: %s",
                         text, j.spec.tensors[t].name, j.plan.note);
        }
    }
    sb_eval_free(&eval);
    for (int t = 0; t < j.spec.tensor_count; t++) {
        sb_array_free(&arrays[t]);
    }
    job_free(&j);
    return true;
}

char *add_list(char *end, const char *key, int count, int low, int high) {
    end += sprintf(end, " %s", key);
    for (int i = 0; i < count; i++) {
        end += sprintf(end, "%s%d", i ? "," : "", low + draw(high - low + 1));
    }
    return end;
}
