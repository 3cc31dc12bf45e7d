/* Related inputs on the same shape: small integers, and one input or parameter changed. */
#include "harness/judge/checks.h"

#include "harness/case/inputs.h"
#include "harness/judge/mask.h"

#include <inttypes.h>

enum { LARGEST_INTEGER = 15, LARGEST_EXACT = 1 << 23, LARGEST_PROBED = 1 << 14 };

static sb_status derive_integers(const sb_fixture *parent, sb_fixture *derived, int64_t limit) {
    if (!sb_case_copy(&derived->c, &parent->c)) {
        return SB_OUT_OF_MEMORY;
    }
    for (int t = 0; t < derived->c.spec.tensor_count; t++) {
        const sb_tensor *tensor = &derived->c.spec.tensors[t];
        if (tensor->role == SB_INPUT && sb_dtype_is_float(tensor->dtype)) {
            sb_input *input = &derived->c.tensors[t].input;
            sb_input_clear(input);
            double low = derived->c.spec.facts[t].positive ? 1 : (double)-limit;
            *input = (sb_input){.fill = SB_FILL_INTEGERS, .a = low, .b = (double)limit};
        }
    }
    return sb_fixture_resolve(derived);
}

sb_status sb_check_exact(sb_job *job, sb_message *why) {
    const sb_spec *spec = sb_job_spec(job);
    bool transforms = job->plan.precision & (SB_FFT | SB_WINOGRAD);
    sb_dtype sums = sb_narrowest_sum(sb_job_standard(job), spec->dtype);
    int limit = spec->op->exact_limit && !transforms ? spec->op->exact_limit(spec, sums) : 0;
    int64_t size = sb_fixture_size(job->fixture);
    if (limit == 0 || size == 0 || size > LARGEST_EXACT || sb_mask_is_own(job)) {
        return SB_UNSUPPORTED;
    }
    sb_arrays outputs = {0};
    sb_related_outputs related = {.outputs = &outputs,
                                  .bound = SB_EXACT,
                                  .check = "exact",
                                  .regenerable = true,
                                  .context = "on small integers, which need no rounding, "};
    sb_status status =
        sb_fixture_derive(job->fixture, "exact inputs", derive_integers,
                          limit < LARGEST_INTEGER ? limit : LARGEST_INTEGER, &related.fixture, why);
    status = status == SB_OK ? sb_run_once(job->subject, related.fixture, &outputs, why) : status;
    if (status == SB_OK) {
        sb_note_check(job, "exact");
        status = sb_check_related(job, &related, why);
    }
    sb_arrays_free(&outputs);
    return status;
}

static sb_status derive_input(const sb_fixture *parent, sb_fixture *derived, int64_t tensor) {
    sb_status status = sb_fixture_inherit(parent, derived, (int)tensor);
    if (status == SB_OK) {
        sb_input_clear(&derived->c.tensors[tensor].input);
        derived->c.spec.seed++;
        bool made = sb_generate_input(&derived->c, (int)tensor, &derived->inputs.at[tensor]);
        derived->c.spec.seed--;
        status = made ? SB_OK : SB_OUT_OF_MEMORY;
    }
    return status;
}

static void nudge(sb_param *param, const sb_param_info *info, int rank) {
    switch (info->kind) {
    case SB_PARAM_WORD: {
        int i = 0;
        while (strcmp(info->words[i], param->word) != 0) {
            i++;
        }
        param->word = info->words[info->words[i + 1] ? i + 1 : 0];
        break;
    }
    case SB_PARAM_REAL:
        param->real = param->real == 0.25 ? 0.75 : 0.25;
        break;
    case SB_PARAM_FLAG:
        param->ints[0] = !param->ints[0];
        break;
    case SB_PARAM_DIMS:
        param->ints[0] = rank > 0 ? (param->ints[0] + rank - 1) % rank : 0;
        break;
    case SB_PARAM_INT:
        param->ints[0] = param->ints[0] == 0;
        break;
    default:
        param->ints[0]++;
    }
}

/* Results can be compared only if the change leaves every shape as it was. */
static sb_status derive_param(const sb_fixture *parent, sb_fixture *derived, int64_t param) {
    sb_status status = sb_fixture_inherit(parent, derived, -1);
    sb_spec *spec = &derived->c.spec;
    if (status == SB_OK) {
        nudge(&spec->params[param], &spec->op->params[param], spec->rank);
        status = sb_fixture_resolve(derived);
    }
    for (int t = 0; t < spec->tensor_count && status == SB_OK; t++) {
        const sb_tensor *now = &spec->tensors[t];
        const sb_tensor *was = &parent->c.spec.tensors[t];
        const sb_array *input = &derived->inputs.at[t];
        bool same = now->rank == was->rank &&
                    memcmp(now->shape, was->shape, (size_t)now->rank * sizeof *now->shape) == 0;
        for (int64_t i = 0; same && now->dtype == SB_I64 && i < input->count; i++) {
            const sb_tensor_facts *facts = &spec->facts[t];
            int64_t index = (int64_t)sb_at(input, i);
            same = (index >= 0 && index < facts->index_limit) ||
                   (facts->has_also_valid && index == facts->also_valid);
        }
        status = same ? SB_OK : SB_UNSUPPORTED;
    }
    return status;
}

static void report_dependence(sb_job *job, int t, const char *input, const sb_fixture *changed,
                              const sb_array *after) {
    const sb_array *before = &job->outcome.first.at[t];
    int64_t count = sb_count_differences(after, before, NULL, "", NULL);
    cJSON *finding = SB_FINDING(job, "wrong", sb_job_spec(job)->tensors[t].name,
                                "%" PRId64 " of %" PRId64 " elements change with %s", count,
                                after->count, input);
    sb_count_differences(after, before, NULL, "the case as written", finding);
    sb_finding_extent(finding, count, after->count, 1);
    sb_finding_from(finding, "effects", changed);
    sb_explanation explanation =
        sb_explanation_of("spurious_input", "this output must not depend on %s", input);
    sb_finding_explain(finding, &explanation);
}

/* The reference is needed only for outputs that did not move, to say whether they should have. */
static sb_status check_change(sb_job *job, const char *what, const char *key, sb_derive_fn *derive,
                              int argument, sb_message *why) {
    const sb_op *op = sb_job_spec(job)->op;
    sb_arrays outputs = {0};
    sb_explanation ignored = sb_explanation_of("ignored_input", "the kernel ignores %s", what);
    sb_message context;
    sb_say(&context, SB_OK, "with %s changed, the output is not, and ", what);
    sb_plan plan;
    sb_related_outputs related = {.outputs = &outputs,
                                  .plan = &plan,
                                  .bound = SB_WORST_CASE,
                                  .check = "effects",
                                  .context = context.text,
                                  .explanation = derive == derive_input ? &ignored : NULL,
                                  .regenerable = derive != derive_input};
    sb_status status =
        sb_fixture_derive(job->fixture, key, derive, argument, &related.fixture, why);
    status = status == SB_OK ? sb_run_planned(job->subject, related.fixture, &outputs, &plan, why)
                             : status;
    bool any_unmoved = false;
    for (int t = 0; t < SB_MAX_TENSORS && status == SB_OK; t++) {
        if (outputs.at[t].data == NULL) {
            continue;
        }
        const char *independent_of = op->tensors[t].independent_of;
        bool independent = independent_of != NULL && strcmp(independent_of, what) == 0;
        bool comparable = job->outcome.first.at[t].data != NULL;
        bool moved = !comparable || !sb_array_same(&outputs.at[t], &job->outcome.first.at[t]);
        if (independent && comparable && moved && job->plan.promises & SB_RUN_TO_RUN) {
            report_dependence(job, t, what, related.fixture, &outputs.at[t]);
        }
        if (moved || independent) {
            sb_array_free(&outputs.at[t]);
        }
        any_unmoved |= !moved && !independent;
    }
    status = status == SB_OK && any_unmoved ? sb_check_related(job, &related, why) : status;
    sb_arrays_free(&outputs);
    return status == SB_UNSUPPORTED ? SB_OK : status;
}

sb_status sb_check_effects(sb_job *job, sb_message *why) {
    const sb_spec *spec = sb_job_spec(job);
    int64_t size = sb_fixture_size(job->fixture);
    bool affordable = size <= LARGEST_PROBED ||
                      (sb_get_flag(job->request, "thorough") && !job->truth->is_sampled);
    if (size == 0 || !affordable || sb_mask_is_own(job)) {
        return SB_UNSUPPORTED;
    }
    sb_status status = SB_OK;
    for (int t = 0; t < spec->tensor_count && status == SB_OK && !job->troubled; t++) {
        if (spec->tensors[t].role == SB_INPUT && spec->facts[t].absent_without == NULL) {
            status =
                check_change(job, spec->tensors[t].name, "a changed input", derive_input, t, why);
        }
    }
    const sb_randomness *randomness = spec->op->randomness;
    bool own_generator = randomness != NULL && job->plan.generator != SB_PHILOX_GENERATOR;
    int params = sb_job_thrift(job) == SB_ALL_RELATED ? spec->param_count : 0;
    for (int p = 0; p < params && status == SB_OK && !job->troubled; p++) {
        const char *name = spec->params[p].name;
        if (!own_generator || strcmp(name, randomness->rate) != 0) {
            status = check_change(job, name, "a changed parameter", derive_param, p, why);
        }
    }
    sb_note_check(job, "effects");
    return status;
}
