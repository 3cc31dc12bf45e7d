/* The distinct launches, which of their instances are replayed, and the records of that. */
#ifndef SB_WATCH_SCHEDULE_H
#define SB_WATCH_SCHEDULE_H

#include "watch/cuda/launch.h"

typedef struct {
    uint64_t instances;
    int attempts;
    bool replayed;
    bool barred; /* by a reason that will not pass */
} history;

/* A call site at which a launch varied, and the latest suspect from there. */
typedef struct {
    const char *where;
    size_t suspect;
} varying_site;

typedef struct {
    launch_key key;
    size_t id;
    history history;
    skip_reason reported;
    LIST(varying_site) sites;
    bool rounds;   /* it has varied as floating-point sums do */
    uint64_t walk; /* the latest walk through a graph that replayed it */
} distinct;

/* A new one is recorded. */
distinct *distinct_of(const launch_key *key);
/* Records why it was not replayed, unless it once was. */
void distinct_report_skip(distinct *d, skip_reason reason);
/* The same, and counts the attempt. */
void distinct_skipped(distinct *d, skip_reason reason);
/* The driver refused the program's launch, so there was nothing to examine. */
void distinct_refused(const distinct *d);

/* Whether it has yet to be replayed, and is worth another try. */
bool is_owed(const history *h);
/* Whether the instance that has just been counted is one of the later ones to replay. */
bool is_later_due(const history *h);
void note_failure(history *h, skip_reason reason);

/* Why an instance is replayed. The last two each get half of the budget. */
typedef enum {
    OCCASION_NONE,
    OCCASION_FIRST,
    OCCASION_LATER,
    OCCASION_DOUBT, /* it has varied, so far without reaching anything */
    OCCASIONS
} occasion;

void schedule_spend(double seconds, occasion why);
bool schedule_has_time_for_doubts(void);
double schedule_spent(void);

#endif
