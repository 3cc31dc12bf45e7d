#include "harness/upgrade/class_rules.h"

#include "harness/case/format.h"

/* A time has to grow by this factor, and then by some spreads and microseconds, to count. */
static const double slower_factor = 1.25, slower_spreads = 3, slower_microseconds = 3;

static bool versions_differ(const sb_classifier *c, const char *key) {
    return sb_get_int(sb_get(sb_get(c->old->head, "environment"), "versions"), key) !=
           sb_get_int(sb_get(sb_get(c->new->head, "environment"), "versions"), key);
}

static bool settings_differ(const sb_classifier *c, const char *key) {
    const cJSON *old = sb_get(sb_get(c->old->head, "settings"), key);
    const cJSON *new = sb_get(sb_get(c->new->head, "settings"), key);
    return old != new && !cJSON_Compare(old, new, true);
}

static int tier_of(const sb_report *report) {
    return sb_find_word(sb_get_string(sb_get(report->head, "cases"), "tier"), sb_tier_words);
}

void sb_classifier_prepare(sb_classifier *c, const sb_records *old) {
    c->other_version = versions_differ(c, "generator") ? "generator"
                       : versions_differ(c, "digest")  ? "digest"
                                                       : NULL;
    c->other_arithmetic = versions_differ(c, "arithmetic");
    bool other_kernels = settings_differ(c, "kernels");
    c->same_scope =
        tier_of(c->old) == tier_of(c->new) && !other_kernels && !settings_differ(c, "checks");
    c->fewer_kernels = tier_of(c->new) < tier_of(c->old) ||
                       (other_kernels && sb_get(sb_get(c->new->head, "settings"), "kernels"));
    sb_note_races(c, old);
}

static bool is_slower(const sb_pair *p) {
    double noise = slower_spreads * (p->old->spread + p->new->spread);
    double limit = slower_factor * p->old->microseconds + noise + slower_microseconds;
    return p->old->microseconds > 0 && p->new->microseconds > limit;
}

static bool bits_moved(const sb_pair *p) {
    return p->old->steady && p->new->steady && p->old->bits != p->new->bits;
}

/* Most jobs are plainly the same, and their results need not be read again. */
static bool is_plainly_same(const sb_classifier *c, const sb_pair *p) {
    const sb_record *old = p->old;
    const sb_record *new = p->new;
    bool sound = old->judged && new->judged && !old->failed && !new->failed &&
                 ((old->excused | new->excused) & ~SB_FAULT(SB_NONDETERMINISTIC)) == 0;
    return sound && c->other_version == NULL && old->case_digest == new->case_digest &&
           old->kernel == new->kernel && old->outputs == new->outputs &&
           old->declared == new->declared && old->varied == new->varied &&
           old->repeated == new->repeated && old->batch_variant == new->batch_variant &&
           old->errors == new->errors && !sb_grade_fell(p) && !bits_moved(p) &&
           !sb_launches_others(p) && !is_slower(p);
}

static bool requires_more(const cJSON *settings, const cJSON *other) {
    const cJSON *promise;
    cJSON_ArrayForEach(promise, sb_get(settings, "require")) {
        if (cJSON_IsString(promise) &&
            !sb_strings_hold(sb_get(other, "require"), promise->valuestring)) {
            return true;
        }
    }
    return false;
}

static void add_required(sb_text *text, const cJSON *settings) {
    const cJSON *promises = sb_get(settings, "require");
    if (cJSON_GetArraySize(promises) > 0) {
        sb_text_add_items(text, promises);
    } else {
        sb_text_add(text, "nothing");
    }
}

/* --require and --seed become part of each case, and so change its digest. */
static void blame_case(const sb_classifier *c, sb_change *change) {
    const cJSON *old = sb_get(c->old->head, "settings");
    const cJSON *new = sb_get(c->new->head, "settings");
    if (requires_more(old, new) || requires_more(new, old)) {
        sb_decide(change, SB_INCOMPARABLE, "--require changed from ");
        add_required(&change->cause, old);
        sb_text_add(&change->cause, " to ");
        add_required(&change->cause, new);
        change->detail = "give both runs the same --require, or make a new baseline";
    } else {
        sb_decide(change, SB_INCOMPARABLE, "%s",
                  settings_differ(c, "seed") ? "--seed changed, or else the case or its files did"
                                             : "the case, its seed or its files changed");
        const sb_op *op = sb_op_named(change->new->op);
        if (op == NULL || sb_is_user_op(op)) {
            change->detail = "a change to the op's definition changes all its cases";
        }
    }
}

static bool by_case(const sb_pair *p, sb_change *change) {
    const sb_classifier *c = change->runs;
    if (c->other_version != NULL) {
        sb_decide(change, SB_INCOMPARABLE, "the %s's version changed; make a new baseline",
                  c->other_version);
    } else if (p->old->case_digest != p->new->case_digest) {
        blame_case(c, change);
    } else {
        return false;
    }
    return !p->new->failed || sb_decide(change, SB_INCOMPARABLE, "; it fails now");
}

static bool shared_output_changed(const sb_change *change) {
    SB_EACH(const sb_output_digest *, old, change->old->digests) {
        const char *new = sb_bits_of(change->new, old->tensor);
        if (new != NULL && strcmp(new, old->digest) != 0) {
            return true;
        }
    }
    return false;
}

static bool by_bits_and_time(const sb_pair *p, sb_change *change) {
    const sb_classifier *c = change->runs;
    bool moved = bits_moved(p) && shared_output_changed(change);
    const char *how = sb_launches_others(p) ? ", from other GPU kernels" : "";
    if (moved && c->other_arithmetic) {
        return sb_decide(change, SB_INCOMPARABLE,
                         "other bits, but the arithmetic's version changed; make a new baseline");
    }
    /* A job that is slower and has other bits gets the class that --fail-on names. */
    bool time_first = c->fail_on >> SB_SLOWER & 1 && !(c->fail_on >> SB_BITS_CHANGED & 1);
    if (is_slower(p) && (!moved || time_first)) {
        return sb_decide(change, SB_SLOWER, "slower%s%s", moved ? ", with other bits" : "", how);
    }
    return moved && sb_decide(change, SB_BITS_CHANGED, "other bits%s%s",
                              is_slower(p) ? ", slower" : "", how);
}

static bool as_same(const sb_pair *p, sb_change *change) {
    bool flickers = p->old->excused != p->new->excused && (p->old->varied || p->new->varied);
    bool lost_invariance = change->old->batch_invariant.value && p->new->batch_variant;
    return sb_decide(
        change, SB_SAME, "%s",
        !p->old->varied && p->new->varied  ? "it varies, which the old run could have missed"
        : lost_invariance                  ? "no longer batch invariant, which it never promised"
        : p->old->kernel != p->new->kernel ? "the same GPU kernels under another number"
        : sb_launches_others(p)            ? "other GPU kernels"
        : flickers && !p->new->unpromised  ? "a known race showed in one run only"
                                           : "");
}

static sb_result *read_again(const sb_report *report, const sb_record *record) {
    sb_result *result = record ? sb_journal_read_result(report->results, record->place) : NULL;
    return result ? result : sb_result_new();
}

sb_change sb_classify(sb_classifier *c, const sb_pair *p) {
    /* No rule that lets a job pass may come before one that fails the same job. */
    static sb_class_rule *const rules[] = {sb_by_untested,
                                           by_case,
                                           sb_by_growth,
                                           sb_by_fresh_fault,
                                           sb_by_new_crash,
                                           sb_by_lapsed_rule,
                                           sb_by_spread,
                                           sb_by_loss,
                                           sb_by_known_regression,
                                           sb_by_promise,
                                           sb_by_accuracy,
                                           sb_by_new_variation,
                                           sb_by_old_fault,
                                           sb_by_known_fault,
                                           by_bits_and_time,
                                           sb_by_gain,
                                           as_same};
    sb_change change = {.runs = c, .class = SB_SAME};
    if (p->old != NULL && (p->new != NULL) && is_plainly_same(c, p)) {
        return change;
    }
    change.old = read_again(c->old, p->old);
    change.new = read_again(c->new, p->new);
    if (p->old != NULL && p->new != NULL) {
        change.slower = is_slower(p);
        for (size_t i = 0; i < SB_COUNT(rules) && !rules[i](p, &change); i++) {
        }
    } else {
        sb_classify_unpaired(p, &change);
    }
    change.fails |= change.class <= SB_INCOMPARABLE || (c->fail_on >> change.class & 1);
    return change;
}
