/* Patterns in what the wrong elements hold. */
#include "harness/diagnose/explain_search.h"

/* How many roundoffs a few roundings to 16 bits can come to. */
enum { FEW_ROUNDINGS = 8 };

static double root_mean_square(const sb_truth *truth) {
    sb_extended squares = 0;
    for (int64_t i = 0; i < truth->count; i++) {
        squares += isfinite(truth->value[i]) ? (sb_extended)truth->value[i] * truth->value[i] : 0;
    }
    return sqrt((double)(squares / (sb_extended)truth->count));
}

bool sb_errors_are_slight(const sb_search *s) {
    for (int t = 0; t < s->spec->tensor_count; t++) {
        const sb_array *got = &s->outputs[t];
        const sb_truth *truth = &s->eval->truth[t];
        if (s->wrong[t] == NULL) {
            continue;
        }
        if (!sb_dtype_is_float(got->dtype)) {
            return false;
        }
        double roundoff = fmax(sb_limits(got->dtype).roundoff, sb_limits(SB_F16).roundoff);
        /* A sum of products that cancels keeps the errors of its partial sums. */
        double usual = s->spec->op->multiply_adds != NULL ? root_mean_square(truth) : 0;
        for (int64_t i = 0; i < got->count; i++) {
            double allowed = FEW_ROUNDINGS * roundoff * fmax(fabs(truth->value[i]), usual);
            if (s->wrong[t][i] && !(fabs(sb_at(got, i) - truth->value[i]) < allowed)) {
                return false;
            }
        }
    }
    return true;
}

/* Whether an element of the hypothesis shows that it depends on an input that was made NaN. */
static bool is_tainted(const sb_hypothesis *h, const sb_eval *eval, int tensor, int64_t index) {
    const sb_spec *spec = &h->spec;
    for (int t = 0; t < spec->tensor_count; t++) {
        if (!sb_same_shape(&spec->tensors[t], &spec->tensors[tensor])) {
            continue;
        }
        const double *values = eval->truth[t].value;
        if (values != NULL
                ? values[index] != h->search->eval->truth[t].value[index] || isnan(values[index])
                : sb_is_float_input(h->search, t) && isnan(sb_at(&h->inputs[t], index))) {
            return true;
        }
    }
    return false;
}

typedef struct {
    int64_t wrong, untainted_wrong, untainted_right;
    int64_t extreme; /* wrong elements that are, or should be, not finite or nearly so */
    int64_t zeros;   /* other wrong elements that are 0 */
} dependence;

/* Which wrong elements depend on inputs that are not finite or are at least `limit` in size. */
static dependence dependence_on(sb_search *s, double limit) {
    dependence d = {.untainted_wrong = 1};
    sb_hypothesis h = sb_hypothesis_of(s);
    for (int t = 0; t < s->spec->tensor_count; t++) {
        sb_array *array = NULL;
        for (int64_t i = 0; sb_is_float_input(s, t) && !h.abandoned && i < s->inputs[t].count;
             i++) {
            if (!(fabs(sb_at(&s->inputs[t], i)) < limit) &&
                (array != NULL || (array = sb_own_input(&h, t)) != NULL)) {
                sb_put(array, i, NAN);
            }
        }
    }
    sb_eval eval = {&h.spec, h.inputs, h.mask};
    if (h.owned != 0 && !h.abandoned && sb_spend(s, s->cost) && sb_evaluate(&eval)) {
        d.untainted_wrong = 0;
        for (int t = 0; t < s->spec->tensor_count; t++) {
            double large = sb_limits(s->spec->tensors[t].dtype).largest / 2;
            for (int64_t i = 0; s->wrong[t] != NULL && i < s->outputs[t].count; i++) {
                double got = sb_at(&s->outputs[t], i);
                bool wrong = s->wrong[t][i];
                bool extreme = !(fabs(got) < large && fabs(s->eval->truth[t].value[i]) < large);
                *(wrong ? &d.untainted_wrong : &d.untainted_right) += !is_tainted(&h, &eval, t, i);
                d.wrong += wrong;
                d.extreme += wrong && extreme;
                d.zeros += wrong && !extreme && got == 0;
            }
        }
    }
    sb_eval_free(&eval);
    sb_hypothesis_free(&h);
    return d;
}

void sb_find_special_inputs(sb_search *s) {
    if (sb_errors_are_slight(s)) {
        return;
    }
    dependence d = dependence_on(s, INFINITY);
    if (d.untainted_wrong == 0 && (d.extreme + d.zeros == d.wrong || d.untainted_right >= 4)) {
        sb_conclude(s, "nan_handling",
                    "only results that depend on a NaN or an infinity are wrong");
        return;
    }
    /* exp overflows above log(largest), and a sum of many such terms somewhat earlier. */
    double limit = 0.75 * log(sb_limits(s->spec->tensors[0].dtype).largest);
    d = dependence_on(s, limit);
    if (d.untainted_wrong == 0 && (d.extreme > 0 ? 2 * (d.extreme + d.zeros) >= d.wrong
                                                 : d.zeros == d.wrong && d.untainted_right >= 4)) {
        sb_conclude(s, "overflow",
                    "results leave the range, and only where an input is larger than %.0f in size",
                    floor(limit));
    }
}

/* The factors that would make every wrong output right lie from `low` to `high`. */
typedef struct {
    double low, high;
    int64_t witnesses; /* elements that pin it down, with a value unlike their neighbour's */
} factor;

static void narrow_factor(const sb_search *s, int t, factor *f) {
    const double *values = s->eval->truth[t].value;
    sb_standard standard = s->standard;
    sb_format_limits limits = sb_limits(s->outputs[t].dtype);
    standard.kind = standard.kind == SB_EXACT ? SB_WORST_CASE : standard.kind;
    for (int64_t i = 0; i < s->outputs[t].count && f->low <= f->high; i++) {
        double got = sb_at(&s->outputs[t], i);
        double bound = sb_bound(s->eval, t, i, standard);
        if (!isfinite(got) || !(fabs(values[i]) > 2 * bound) || !isfinite(values[i])) {
            bool contradicts = s->wrong[t][i] && (bound == 0 || !isfinite(got));
            f->high = contradicts ? -INFINITY : f->high;
            continue;
        }
        double ratio = got / values[i];
        double slack =
            (2 * bound * fabs(ratio) + 4 * limits.roundoff * (fabs(got) + limits.smallest)) /
            fabs(values[i]);
        f->low = fmax(f->low, ratio - slack);
        f->high = fmin(f->high, ratio + slack);
        f->witnesses += s->wrong[t][i] && (i == 0 || values[i] != values[i - 1]);
    }
}

bool sb_common_factor(const sb_search *s, double *value) {
    factor f = {-INFINITY, INFINITY, 0};
    for (int t = 0; t < s->spec->tensor_count; t++) {
        if (s->wrong[t] != NULL) {
            narrow_factor(s, t, &f);
            f.high = sb_dtype_is_float(s->outputs[t].dtype) ? f.high : -INFINITY;
        }
    }
    *value = (f.low + f.high) / 2;
    return f.low <= f.high && f.witnesses >= 3 && (f.low > 0 || f.high < 0);
}

/* What arithmetic in a narrower dtype can add to an element's error. */
static double narrow_bound(const sb_truth *truth, int64_t i, const sb_format_limits *narrow) {
    double size = truth->typical != NULL ? truth->typical[i] : 0;
    return narrow->roundoff * (size + 2 * fabs(truth->value[i]) + 2 * narrow->smallest);
}

/* The largest share of that which a wrong element uses; INFINITY if it cannot be such an error. */
static double worst_narrow_share(const sb_search *s, int t, const sb_format_limits *narrow) {
    const sb_truth *truth = &s->eval->truth[t];
    double worst = 0;
    for (int64_t i = 0; i < truth->count; i++) {
        if (s->wrong[t][i]) {
            double error = fabs(sb_at(&s->outputs[t], i) - truth->value[i]);
            double allowed = narrow_bound(truth, i, narrow);
            if (!(error <= allowed + sb_bound(s->eval, t, i, s->standard))) {
                return INFINITY;
            }
            worst = fmax(worst, error / allowed);
        }
    }
    return worst;
}

/* Whether an output's errors look like rounding in `narrow`: each within that dtype's bound, small
 * beside the values, and spread over the output rather than in a few places. */
static bool looks_rounded(const sb_search *s, int t, sb_dtype narrow) {
    enum { ALIKE_WITHIN = 32 };
    const double most_relative = 0.1;
    const sb_truth *truth = &s->eval->truth[t];
    const sb_array *got = &s->outputs[t];
    const sb_format_limits limits = sb_limits(narrow);
    const double worst = worst_narrow_share(s, t, &limits);
    if (worst == INFINITY) {
        return false;
    }
    sb_extended errors = 0;
    sb_extended squares = 0;
    int64_t inexact = 0; /* elements whose errors are like the wrong ones' */
    int64_t counted = 0;
    bool stored_narrow = limits.roundoff > sb_limits(got->dtype).roundoff;
    for (int64_t i = 0; i < got->count; i++) {
        double value = truth->value[i];
        double error = fabs(sb_at(got, i) - value);
        if (isfinite(error) && value != 0 && sb_bound(s->eval, t, i, s->standard) < INFINITY) {
            errors += (sb_extended)error * error;
            squares += (sb_extended)value * value;
            double excess = error - fabs(sb_rounded(value, got->dtype) - value);
            inexact += s->wrong[t][i] ||
                       (excess > 16 * sb_limits(s->standard.accumulator).roundoff * fabs(value) &&
                        ALIKE_WITHIN * error >= worst * narrow_bound(truth, i, &limits));
            counted++;
            stored_narrow = stored_narrow && sb_rounded(sb_at(got, i), narrow) == sb_at(got, i);
        }
    }
    /* Rounding errors of a sum grow about as the root of its length. */
    int dims = sb_param_of_kind(s->spec->op, SB_PARAM_DIMS);
    double terms = dims < 0 ? 1 : (double)sb_rows_of(s->spec, &s->spec->params[dims]).length;
    const sb_op *op = s->spec->op;
    double work = op->multiply_adds != NULL ? op->multiply_adds(s->spec) : (double)s->cost;
    terms = fmax(terms, work / (double)got->count);
    double relative = fmin(limits.roundoff * (4 + (counted < 4 ? 0 : sqrt(terms))), most_relative);
    bool widespread = 8 * inexact >= counted && (inexact > 1 || counted < 4);
    /* Values that all fit the narrow dtype allow larger errors, but not any: zeros fit it too. */
    relative = stored_narrow ? most_relative : truth->typical != NULL ? relative : 0;
    return widespread && errors <= relative * relative * squares;
}

/* The widest dtype whose rounding could make errors like these, or SB_DTYPE_COUNT. */
static int rounding_that_fits(const sb_search *s) {
    int64_t dtypes[SB_MAX_AMOUNTS];
    int count = sb_amounts_for(s, SB_EACH_NARROWER, 0, dtypes);
    for (int i = 0; i < count; i++) {
        const sb_dtype narrow = (sb_dtype)dtypes[i];
        bool fits = true;
        for (int t = 0; fits && t < s->spec->tensor_count; t++) {
            fits = s->wrong[t] == NULL ||
                   (sb_dtype_is_float(s->outputs[t].dtype) && looks_rounded(s, t, narrow));
        }
        if (fits) {
            return narrow;
        }
    }
    return SB_DTYPE_COUNT;
}

void sb_find_factor(sb_search *s) {
    double middle;
    if (!sb_common_factor(s, &middle)) {
        return;
    }
    double terms = (double)sb_sum_length(s);
    for (int off = -1; off <= 1 && terms > 2; off += 2) {
        double roundoffs = 2 * FEW_ROUNDINGS * sb_limits(s->outputs[s->lead].dtype).roundoff;
        if (roundoffs * terms < 1 && fabs(middle * (terms + off) - terms) < 0.02) {
            sb_conclude(s, "wrong_scale", "every element is the right one times %.0f / %.0f", terms,
                        terms + off);
        }
    }
    /* A factor near 1 may be rounding: a badly rounded sum scales its whole row, and so does a long
     * sum of like terms that is kept in the output's dtype. */
    double roundoff = sb_limits(s->outputs[s->lead].dtype).roundoff;
    if (fabs(middle - 1) < fmax(2 * sb_limits(SB_BF16).roundoff, 2 * FEW_ROUNDINGS * roundoff) &&
        rounding_that_fits(s) != SB_DTYPE_COUNT) {
        return;
    }
    if (!s->found && fabs(middle - 1) > FEW_ROUNDINGS * roundoff) {
        sb_conclude(s, "wrong_scale", "every element is the right one times %.6g", middle);
    }
}

/* Whether an output holds only values of a narrower dtype, and too many for that to be chance. The
 * truth of a copy, or of a sum of round numbers, would fit that dtype anyway. */
static bool is_stored_in(const sb_search *s, int t, sb_dtype narrow) {
    enum { ENOUGH_BITS = 24 };
    const sb_array *got = &s->outputs[t];
    const double each = log2(sb_limits(narrow).roundoff / sb_limits(got->dtype).roundoff);
    double bits = 0;
    for (int64_t i = 0; i < got->count; i++) {
        const double value = sb_at(got, i);
        const double truth = sb_rounded(s->eval->truth[t].value[i], got->dtype);
        if (isfinite(value) && sb_rounded(value, narrow) != value) {
            return false;
        }
        const bool is_new = value != 0 && (i == 0 || value != sb_at(got, i - 1));
        bits += is_new && s->wrong[t][i] && sb_rounded(truth, narrow) != truth ? each : 0;
    }
    return bits >= ENOUGH_BITS && looks_rounded(s, t, narrow);
}

/* Whether each element is the truth cut toward zero, to within the accumulator's own error. */
static bool is_truncated(const sb_search *s, int t) {
    enum { FEWEST = 12, SLACK = 16 };
    const sb_array *got = &s->outputs[t];
    const sb_truth *truth = &s->eval->truth[t];
    const sb_format_limits limits = sb_limits(got->dtype);
    int64_t witnesses = 0;
    for (int64_t i = 0; i < got->count; i++) {
        const double value = sb_at(got, i);
        const double right = truth->value[i];
        if (!s->wrong[t][i] && (!isfinite(value) || !isfinite(right))) {
            continue;
        }
        const double step =
            2 * limits.roundoff * ldexp(1, ilogb(fmax(fabs(value), limits.smallest)));
        const double size = fabs(right) + (truth->typical != NULL ? truth->typical[i] : 0);
        const double slack = SLACK * sb_limits(s->standard.accumulator).roundoff * size;
        const double lost = right < 0 ? value - right : right - value;
        if (!(lost >= -slack && lost < step + slack)) {
            return false;
        }
        witnesses += s->wrong[t][i] && 8 * slack < step && (i == 0 || right != truth->value[i - 1]);
    }
    return witnesses >= FEWEST;
}

void sb_find_narrowed_results(sb_search *s) {
    int64_t dtypes[SB_MAX_AMOUNTS];
    const int count = sb_amounts_for(s, SB_EACH_NARROWER, 0, dtypes);
    /* The narrowest comes first, since its values fit the others too. */
    for (int i = count; i >= 0 && !s->found; i--) {
        const bool cut = i == count;
        bool fits = true;
        for (int t = 0; fits && t < s->spec->tensor_count; t++) {
            fits = s->wrong[t] == NULL ||
                   (sb_dtype_is_float(s->outputs[t].dtype) &&
                    (cut ? is_truncated(s, t) : is_stored_in(s, t, (sb_dtype)dtypes[i])));
        }
        if (fits && cut) {
            sb_conclude_by_model(
                s, "low_precision", "truncated_results",
                "matches results that are cut toward zero, not rounded to nearest");
        } else if (fits) {
            char sentence[100];
            snprintf(sentence, sizeof sentence,
                     "every result is an exact %s value, and is right to about that precision",
                     sb_dtype_name((sb_dtype)dtypes[i]));
            sb_conclude_by_model(s, "low_precision", "narrow_results", sentence);
        }
    }
}

void sb_describe_small_errors(sb_search *s) {
    const int fitting = rounding_that_fits(s);
    if (fitting != SB_DTYPE_COUNT) {
        const sb_dtype narrow = (sb_dtype)fitting;
        sb_describe(s,
                    "the errors are small and widespread, as from %s rounding or from a slightly "
                    "different formula",
                    sb_dtype_size(narrow) == 2 ? "16-bit" : sb_dtype_name(narrow));
    }
}
