#include "harness/diagnose/explain_search.h"

/* Up to this many elements, different mistakes often give one result, so the search goes on to name
 * a second. */
enum { TINY_CASE = 32 };

bool sb_spend(sb_search *s, int64_t cost) {
    if (s->done || s->budget <= s->reserve || cost > s->budget) {
        s->cut_short = true;
        return false;
    }
    s->budget -= cost;
    return true;
}

void sb_conclude(sb_search *s, const char *cause, const char *format, ...) {
    if (s->done || (s->found && strcmp(cause, s->answer.cause) == 0)) {
        return;
    }
    char *sentence = s->answer.sentence;
    if (s->found && s->outputs[s->lead].count == 1) {
        s->answer = sb_explanation_of(SB_UNKNOWN_CAUSE,
                                      "%s and %s both fit, and one element cannot tell them apart",
                                      s->answer.cause, cause);
        s->done = true;
        return;
    }
    if (s->found) {
        size_t used = strlen(sentence);
        snprintf(sentence + used, sizeof s->answer.sentence - used,
                 " (in a case this small, %s fits too)", cause);
        s->done = true;
        return;
    }
    va_list args;
    va_start(args, format);
    vsnprintf(sentence, sizeof s->answer.sentence, format, args);
    va_end(args);
    s->answer.cause = cause;
    s->found = true;
    s->done = s->cost > TINY_CASE || s->zero_outside;
}

void sb_conclude_by_model(sb_search *s, const char *cause, const char *model,
                          const char *sentence) {
    if (!s->found) {
        s->answer.reproduced = true;
        snprintf(s->answer.model, sizeof s->answer.model, "%s", model != NULL ? model : "");
    }
    sb_conclude(s, cause, "%s", sentence);
}

void sb_describe(sb_search *s, const char *format, ...) {
    if (s->seen[0] == '\0') {
        va_list args;
        va_start(args, format);
        vsnprintf(s->seen, sizeof s->seen, format, args);
        va_end(args);
    }
}

int sb_param_of_kind(const sb_op *op, sb_param_kind kind) {
    for (int i = 0; op->params[i].name != NULL; i++) {
        if (op->params[i].kind == kind) {
            return i;
        }
    }
    return -1;
}

static int add_amount(int64_t *amounts, int count, int64_t amount, int64_t limit) {
    for (int i = 0; i < count; i++) {
        if (amounts[i] == amount) {
            return count;
        }
    }
    amounts[count] = amount;
    return count + (amount > 0 && amount < limit && count + 1 < SB_MAX_AMOUNTS);
}

int sb_amounts_for(const sb_search *s, sb_amounts kind, int64_t n,
                   int64_t amounts[SB_MAX_AMOUNTS]) {
    int count = 0;
    if (kind == SB_ONCE) {
        amounts[count++] = 0;
    }
    for (int dtype = 0; kind == SB_EACH_NARROWER && dtype < SB_DTYPE_COUNT; dtype++) {
        if (!sb_dtype_is_fp8((sb_dtype)dtype) &&
            sb_limits((sb_dtype)dtype).roundoff > sb_limits(s->standard.accumulator).roundoff) {
            amounts[count++] = dtype;
        }
    }
    for (int64_t block = 2; kind == SB_EACH_PADDING && block <= 1024; block *= 2) {
        count = add_amount(amounts, count, (block - n % block) % block, INT64_MAX);
    }
    if (kind == SB_EACH_TAIL) {
        count = add_amount(amounts, count, 1, n);
        for (int64_t block = 2; block < n; block *= 2) {
            count = add_amount(amounts, count, n % block, n);
        }
        /* These are left off by a kernel whose buffer or block has a fixed size. */
        for (int64_t size = 65536; size >= 8; size /= 2) {
            count = add_amount(amounts, count, n - size, n);
        }
    }
    return count;
}

int64_t sb_sum_length(const sb_search *s) {
    const sb_op *op = s->spec->op;
    int dims = sb_param_of_kind(op, SB_PARAM_DIMS);
    if (dims >= 0) {
        return sb_rows_of(s->spec, &s->spec->params[dims]).length;
    }
    double work = op->multiply_adds != NULL ? op->multiply_adds(s->spec) : 0;
    return (int64_t)(work / (double)s->outputs[s->lead].count);
}
