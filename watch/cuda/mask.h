/* The difference between two outcomes, as the XOR of each page in which they differ. */
#ifndef SB_WATCH_MASK_H
#define SB_WATCH_MASK_H

#include "watch/cuda/snapshot.h"

typedef struct {
    page *page;
    uint64_t slot;
    summary summary;
    bool fresh; /* it has bits that the mask before it lacked */
} mark;

/* In order of address. */
typedef LIST(mark) mask;

void mask_free(gpu *g, mask *m);
uint64_t mask_words(const mask *m);
/* These return false, and leave the mask empty, if there is no room. */
bool mask_copy(gpu *g, const mask *from, mask *to);
/* How the near pages, which have just been scanned, differ from the launch's own outcome. */
bool mask_of_difference(snapshot *shot, mask *m);
/* Sets each mark's `fresh`. False if there is no room. */
bool mask_compare(gpu *g, mask *next, const mask *old);

/* Whether a good share of its words differ as floating-point sums in two orders do. */
bool mask_is_rounding(gpu *g, const mask *m);
/* Makes such differences large. A cast to 16 bits hides all but one in thousands of them, so a few
 * unchanged ones would not show that the launch that casts them depends on them. */
void mask_magnify(gpu *g, mask *m, const contents *(*base)(const page *));

/* Turns the rewound memory into that of the other outcome. */
void mask_apply(gpu *g, const mask *m);
/* In noisy pages, keeps only the words that are as they were in `old`. */
void mask_drop_noise(gpu *g, mask *next, const mask *old);
/* Clears the words that changed since they were saved. The pages have just been scanned. */
void mask_drop_changed(gpu *g, mask *m);
/* Makes the mask apply to the graph's own outcome instead of what its nodes have left. */
void mask_rebase(gpu *g, mask *m);

/* Whether a marked page overlaps the range. */
bool mask_is_near(const mask *m, span range);
/* Whether a marked byte lies in the range. */
bool mask_is_within(gpu *g, const mask *m, span range);
/* Clears `count` rows, each `pitch` after the last. */
void mask_clear(gpu *g, mask *m, span row, uint64_t pitch, uint64_t count);

#endif
