#include "harness/upgrade/record.h"

#include <math.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A median of fewer runs says little. */
enum { FEWEST_TIMED_RUNS = 5 };

bool sb_open_results(sb_report *report, const char *path, sb_message *why) {
    return sb_report_open(report, path, why) && sb_keep_if_results(report, path, why);
}

bool sb_keep_if_results(sb_report *report, const char *path, sb_message *why) {
    if (sb_get(report->head, "fleet") != NULL || sb_is_watch_report(report->head)) {
        sb_say(why, SB_ERROR, "%s: a %s report has no results; name a run's", path,
               sb_is_watch_report(report->head) ? "watch" : "fleet's");
        sb_report_close(report);
        return false;
    }
    return true;
}

static uint64_t hash(const char *text, uint64_t seed) {
    return sb_given(text) ? XXH3_64bits_withSeed(text, strlen(text), seed) : seed;
}

/* A set that holds a name from a later release is also kept whole, in `other`. */
static uint64_t hash_set(sb_name_set set, const cJSON *whole, uint64_t seed) {
    uint64_t sum = XXH3_64bits_withSeed(&set.bits, sizeof set.bits, seed);
    const cJSON *name;
    cJSON_ArrayForEach(name, whole) {
        sum += hash(cJSON_GetStringValue(name), 0);
    }
    return sum;
}

/* The hashes of outputs are added up, so that their order does not matter. */
static void read_hashes(sb_record *record, const sb_result *result) {
    record->case_digest = hash(result->case_digest, 0);
    SB_EACH(const sb_output_digest *, output, result->digests) {
        uint64_t name = hash(output->tensor, 0);
        record->outputs += (uint32_t)name;
        record->bits += hash(output->digest, name);
    }
    SB_EACH(const sb_output_error *, error, result->errors) {
        record->errors += (uint32_t)XXH3_64bits_withSeed(&error->roundoffs, sizeof(double),
                                                         hash(error->tensor, 0));
    }
    SB_EACH(const char *, name, result->launched) {
        record->launched = hash(name, record->launched);
    }
    uint64_t declared = hash(result->accumulator, 0);
    declared = hash_set(result->promises, sb_get(result->other, "promises"), declared);
    declared = hash_set(result->precision, sb_get(result->other, "precision"), declared);
    record->declared = (uint32_t)declared;
}

static void read_faults(sb_record *record, const sb_result *result) {
    record->failed = result->status == SB_FAIL;
    SB_EACH(const sb_finding *, finding, result->findings) {
        bool excused = sb_is_excused(result, finding);
        record->spoiled |= sb_spoils_case(finding);
        *(excused ? &record->excused : &record->faults) |= (uint16_t)sb_fault_of(finding);
        if (excused && !sb_is_by_chance(result, finding) && !sb_is_intermittent(finding)) {
            record->lasting_excused |= (uint16_t)sb_fault_of(finding);
        }
    }
    if (record->failed && result->findings.count == 0) {
        record->faults = SB_FAULT(SB_LATER_KIND);
    }
    record->lasting = record->failed ? (uint16_t)sb_lasting_faults(result, !record->faults) : 0;
}

static void read_verdict(sb_record *record, const sb_result *result) {
    bool only_timed = !isnan(result->milliseconds) && record->bits == 0 && record->faults == 0;
    record->unsupported = result->status == SB_NOT_JUDGED;
    record->judged = !record->unsupported && !only_timed;
    record->grade = result->grade == SB_LATER_GRADE ? SB_UNGRADED : (uint8_t)result->grade;
    record->batch_variant = result->batch_invariant.given && !result->batch_invariant.value;
    record->repeated = result->distinct == 1;
    record->promised = result->promises.bits & SB_RUN_TO_RUN;
    record->unpromised = result->promises.given && !record->promised;
    record->portable = result->promises.bits & SB_PORTABLE;
    record->varied = sb_runs_differed(result);
    record->steady = !record->varied && record->bits != 0 &&
                     (result->promises.given ? record->promised : result->status != SB_KNOWN);
}

/* `run` gives microseconds and their spread, and `bench` gives milliseconds. */
static void read_time(sb_record *record, const sb_result *result) {
    const sb_microseconds *timed = &result->microseconds;
    double median = isnan(timed->median) ? 1e3 * result->milliseconds : timed->median;
    double spread = isnan(timed->spread) ? 0 : timed->spread;
    if (result->runs >= FEWEST_TIMED_RUNS && median > 0 && median < 1e30 && spread >= 0 &&
        spread < 1e30) {
        record->microseconds = (float)median;
        record->spread = (float)spread;
    }
}

static void read_names(sb_record *record, const sb_result *result, const cJSON *environment,
                       sb_table *names) {
    record->case_name = sb_table_at(names, result->case_name)->text;
    record->op = sb_table_at(names, result->op)->text;
    record->kernel = record->family = sb_table_at(names, result->kernel)->text;
    sb_variant variant = sb_variant_of(environment, record->kernel);
    record->engine = variant.knobs != NULL;
    if (record->engine) {
        record->family =
            sb_table_at_format(names, "%.*s*", variant.family_length, record->kernel)->text;
        record->knobs = sb_table_at(names, variant.knobs)->text;
    }
}

bool sb_read_records(const sb_report *report, sb_table *names, sb_records *records) {
    *records = (sb_records){sb_calloc(report->results->count, sizeof(sb_record)), 0};
    for (; records->count < report->results->count; records->count++) {
        sb_result *result = sb_journal_read_result(report->results, records->count);
        if (result == NULL) {
            return false;
        }
        sb_record *record = &records->items[records->count];
        record->place = (uint32_t)records->count;
        record->device = (int32_t)result->device;
        read_names(record, result, sb_get(report->head, "environment"), names);
        read_hashes(record, result);
        read_faults(record, result);
        read_verdict(record, result);
        read_time(record, result);
        sb_result_free(result);
    }
    return true;
}
