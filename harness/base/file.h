/* Files that are replaced whole or left as they were.
 *
 *     sb_draft draft;
 *     if (!sb_draft_open(&draft, path, why)) {
 *         return false;
 *     }
 *     fputs("...", draft.out);    (no need to check each write)
 *     return sb_draft_commit(&draft, why);
 *
 * The text goes to a file beside the target, which takes the target's name and permissions only
 * once all of it is on the disk. A symbolic link is followed. Standard output, a pipe or a device
 * is written in place. */
#ifndef SB_BASE_FILE_H
#define SB_BASE_FILE_H

#include "harness/base/base.h"

typedef struct {
    FILE *out;
    const char *path; /* as the user gave it; must outlive the draft */
    char *target;     /* with links resolved; NULL if it is written in place */
    char *name;       /* the draft's own; NULL while it has none */
} sb_draft;

/* Messages have the form "PATH: cannot write: REASON". */
bool sb_draft_open(sb_draft *draft, const char *path, sb_message *why);
/* Each of these ends the draft. Committing fails if any write to it did. */
bool sb_draft_commit(sb_draft *draft, sb_message *why);
void sb_draft_discard(sb_draft *draft);

/* Whether a file can be written at `path`, so that a run does not find out at its end. */
bool sb_can_write(const char *path, sb_message *why);
/* Whether `path`, which may be NULL, is where standard output goes. */
bool sb_is_standard_output(const char *path);

/* The digest of a file's bytes; empty if it cannot be read. */
sb_digest sb_digest_of_file(const char *path);

/* A new file with no name, open for reading and writing; -1 if there can be none. */
int sb_scratch_file(void);

#endif
