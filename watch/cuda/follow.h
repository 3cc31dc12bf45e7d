/* Finds out whether varying bytes matter. A suspect is the difference between two outcomes of a
 * launch. Each launch that follows is run on both, until the difference is overwritten, is copied,
 * is in an op's result, or has spread through several launches. */
#ifndef SB_WATCH_FOLLOW_H
#define SB_WATCH_FOLLOW_H

#include "watch/cuda/replay.h"

/* Numbers a new suspect, which follow_start then gives its difference. */
size_t follow_new_number(void);
/* Takes the replay's difference, and magnifies it if it is one of rounding. */
void follow_start(size_t number, replay *r, bool rounding);
/* Whether that suspect is still being followed, or has been shown to matter. */
bool follow_covers(size_t number);

/* Later instances of its launch will go unexamined, so its ending proves nothing. */
void follow_give_up(size_t number);

bool follow_any(void);
/* Whether a launch with these pointers has to be run on some suspect's other outcome. */
bool follow_wants(const gpu *g, const address_list *pointers);
/* Allows for writes that we did not see. The memory has been scanned, but not yet saved. */
void follow_refresh(gpu *g);
/* Carries each suspect through the launch. All that its runs changed ends up in `near`. */
void follow_through(replay *r, double seconds_so_far);
/* See mask_rebase. */
void follow_rebase(gpu *g);

/* A launch with these pointers could not be run again; NULL if it could have used any memory. */
void follow_lose(const gpu *g, const address_list *pointers);
/* The program copies this range, or gives it to another process. */
void follow_read(span range);
/* This range is a result of that call of an op. */
void follow_result(span range, uint64_t op_call);
/* The program overwrites or frees `count` rows, each `pitch` after the last. */
void follow_overwrite(span row, uint64_t pitch, uint64_t count);
/* The slots on the device are to be given up, so the suspects that use any are lost. */
void follow_leave_device(const gpu *g);
/* The context is ending, so nothing more will read what is left. */
void follow_finish(const gpu *g);
/* Suspects in the device's other contexts are lost, since we are about to take their pages. */
void follow_claim(const gpu *g);

#endif
