/* What diff and fleet need of a result, small enough to hold for every result of many reports. They
 * read the whole result again only where something differs. */
#ifndef SB_UPGRADE_RECORD_H
#define SB_UPGRADE_RECORD_H

#include "harness/base/table.h"
#include "harness/result/report.h"
#include "harness/upgrade/findings.h"
#include "harness/upgrade/variant.h"

typedef struct {
    /* These texts come from one table, so equal ones have one address. */
    const char *case_name, *kernel, *op;
    const char *family; /* the kernel's name, with `*` for an engine's number and knobs */
    const char *knobs;  /* what follows an engine's number */

    /* Hashes, each 0 if the result lacks the member. */
    uint64_t case_digest, bits, launched;
    uint32_t outputs;  /* of the outputs' names */
    uint32_t declared; /* of the plan's promises, accumulator and methods */
    uint32_t errors;

    uint32_t place; /* in its report */
    int32_t device;
    float microseconds, spread; /* 0 if it was not timed well enough to compare */

    /* Sets of faults. */
    uint16_t faults;          /* of the findings that no rule excuses */
    uint16_t excused;         /* of the others */
    uint16_t lasting;         /* of those for which it failed, the ones not owed to chance */
    uint16_t lasting_excused; /* of the excused ones, those that another run would show again */

    uint8_t grade;   /* an sb_grade that this release knows */
    bool engine : 1; /* its library enumerates it: see sb_variant */
    bool failed : 1, unsupported : 1;
    bool judged : 1;        /* it was neither declined nor only timed */
    bool repeated : 1;      /* the case as written gave one result */
    bool batch_variant : 1; /* as measured, whatever it promises */
    bool spoiled : 1;       /* sb_spoils_case holds for one of its findings, excused or not */
    bool varied : 1;        /* its runs differed, whether or not that is excused */
    bool steady : 1;        /* it promises run_to_run and kept that, so its bits mean something */
    bool promised : 1;      /* it states that it promises run_to_run */
    bool unpromised : 1;    /* it states its promises, and run_to_run is not among them */
    bool portable : 1;
} sb_record;

typedef struct {
    sb_record *items; /* in the report's order */
    size_t count;
} sb_records;

/* Opens a report that has results: any but a fleet's. On failure it is left closed. */
bool sb_open_results(sb_report *report, const char *path, sb_message *why);
/* The same for a report that is open already. If it fails, it closes the report. */
bool sb_keep_if_results(sb_report *report, const char *path, sb_message *why);
/* False if a result cannot be read back. The caller frees the items in any event. */
bool sb_read_records(const sb_report *report, sb_table *names, sb_records *records);

/* The faults for which it failed. Under --strict, those may be excused ones. */
static inline unsigned sb_failing_faults(const sb_record *record) {
    return !record->failed ? 0 : record->faults ? record->faults : record->excused;
}

/* Those of its failing faults that may be owed to chance. */
static inline unsigned sb_racing_faults(const sb_record *record) {
    return record->varied ? sb_failing_faults(record) & ~record->lasting : 0;
}

#endif
