/* What would have made a wrong result acceptable, and what to do about it. */
#include "harness/check/grades.h"

#include "harness/check/checks.h"

static bool meets(const sb_held_outputs *held, const sb_arrays *high, int t) {
    const sb_array *low = &held->outputs->at[t];
    if (sb_compare(held->truth, t, low, held->standard).share > 1 ||
        sb_compare(held->truth, t, &high->at[t], held->standard).share > 1) {
        return false;
    }
    const sb_whole whole = sb_compare_whole(held->truth, t, low, held->standard);
    return !sb_whole_is_wrong(&whole) && whole.distance <= SB_FARTHEST;
}

static sb_status derive_tf32(const sb_fixture *parent, sb_fixture *derived, int64_t param) {
    sb_status status = sb_fixture_inherit(parent, derived, -1);
    derived->c.spec.params[param].word = "tf32";
    return status == SB_OK ? sb_fixture_resolve(derived) : status;
}

/* TF32's allowance is part of the truth, so this takes the truth of a case that permits it. */
static bool meets_tf32(sb_held_outputs held, const sb_arrays *high, int t) {
    const sb_spec *spec = &held.fixture->c.spec;
    int math = sb_op_param(spec->op, "math");
    sb_message ignored;
    return spec->dtype == SB_F32 && math >= 0 && strcmp(spec->params[math].word, "tf32") != 0 &&
           sb_fixture_derive(held.fixture, "the case in TF32", derive_tf32, math, &held.fixture,
                             &ignored) == SB_OK &&
           sb_truth_for(held.fixture, held.outputs, high, held.standard, &held.truth, &ignored) ==
               SB_OK &&
           meets(&held, high, t);
}

void sb_list_methods_met(const sb_held_outputs *outputs, const sb_arrays *high, int t,
                         sb_finding *finding) {
    static const struct {
        uint32_t flag;
        const char *name;
    } methods[] = {{SB_REDUCED_SUMS, "reduced_sums"}, {SB_FFT, "fft"}, {SB_WINOGRAD, "winograd"}};
    sb_strings *names = &finding->traits.meets;
    names->given = true;
    if (outputs->fixture->c.spec.op->scale == NULL) {
        return;
    }
    const uint32_t nonfinite = 1U << SB_VALUE_NAN | 1U << SB_VALUE_INF | 1U << SB_VALUE_MINUS_INF;
    bool finite = (finding->traits.got.bits & nonfinite) == 0;
    bool special = outputs->truth->scale.left.special || outputs->truth->scale.right.special;
    /* None of these methods is exact on the small integers, which are drawn at random. */
    sb_held_outputs held = *outputs;
    held.standard.kind = held.standard.kind == SB_EXACT ? SB_TYPICAL : held.standard.kind;
    for (size_t i = 0; i < SB_COUNT(methods); i++) {
        sb_held_outputs with = held;
        with.standard.precision |= methods[i].flag;
        sb_allowance gain = sb_allowance_for(
            &held.truth->scale, methods[i].flag, sb_precision_of(&held.fixture->c.spec).step_dtype,
            held.standard.accumulator, held.standard.kind == SB_TYPICAL);
        /* The bound of a method that may overflow accepts any NaN, so meeting it shows nothing. */
        bool vacuous = gain.may_overflow && !special && !finite;
        if (gain.error > 0 && !vacuous && meets(&with, high, t)) {
            sb_strings_add(names, methods[i].name);
        }
    }
    if (outputs->standard.kind != SB_EXACT && meets_tf32(held, high, t)) {
        sb_strings_add(names, "tf32");
    }
}

static void advise_methods(sb_finding *finding, const sb_strings *methods) {
    sb_text names = {0};
    SB_EACH(const char *, name, *methods) {
        sb_text_add(&names, "%s%s", names.length ? ", " : "", name);
    }
    sb_assign_format(
        &finding->advice, "the result would be accepted from %s %s: if the kernel uses that, %s",
        methods->count > 1 ? "any of the methods" : "the method", sb_text_view(&names),
        !sb_strings_have(methods, "tf32") ? "declare it in the plan's precision"
        : methods->count > 1
            ? "declare it in the plan's precision, or for tf32 give the case that math"
            : "give the case the parameter math: tf32, or make the kernel compute in f32");
    sb_text_free(&names);
}

/* Narrow sums that take one element this far beyond its bound take many others beyond theirs. */
static bool is_isolated(const sb_finding *finding) {
    enum { FAR = 8, ONE_IN = 1000 };
    return finding->traits.bound_share > FAR &&
           finding->elements < finding->total_elements / ONE_IN;
}

void sb_advise(const sb_job *job, sb_grade grade, sb_finding *finding) {
    grade = grade == SB_NARROW_GRADE && is_isolated(finding) ? SB_UNGRADED : grade;
    const char *dtype = sb_dtype_name(sb_job_spec(job)->dtype);
    const char *usual = sb_dtype_name(sb_default_accumulator(sb_job_spec(job)->dtype));
    const bool required = job->fixture->c.require & SB_WIDE;
    const bool wide = job->plan.promises & SB_WIDE;
    sb_strings *met = &finding->traits.meets;
    if (grade == SB_UNGRADED && met->count > 0 && !wide) {
        advise_methods(finding, met);
    } else if (grade != SB_UNGRADED && wide) {
        sb_assign_format(&finding->advice,
                         "the result meets %s, but %s wide: keep intermediates and sums in %s and "
                         "round once, or drop the %s",
                         sb_grade_names[grade],
                         required ? "the case requires" : "the kernel promises", usual,
                         required ? "requirement" : "promise");
    } else if (grade != SB_UNGRADED) {
        sb_assign_format(&finding->advice,
                         "stepwise is accepted, and the result meets only narrow: if the kernel "
                         "sums in %s, sum in %s or declare that as the plan's accumulator",
                         dtype, usual);
    }
    if (grade != SB_UNGRADED) {
        sb_strings_add(met, sb_grade_names[grade]);
    }
}
