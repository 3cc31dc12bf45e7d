/* What differs between the circumstances of two runs. */
#ifndef SB_UPGRADE_ENVIRONMENT_H
#define SB_UPGRADE_ENVIRONMENT_H

#include "harness/base/tree.h"

/* A list of {"name", "old", "new"} for all that differs between two reports' environments, tiers
 * and settings. Names are dotted paths. Either head may be NULL. The caller frees it. */
cJSON *sb_environment_changes(const cJSON *old_head, const cJSON *new_head);

/* Adds a sentence to `incomplete` for each part of --expect-change whose version did not change. */
void sb_check_expected_changes(const cJSON *parts, const cJSON *old_head, const cJSON *new_head,
                               cJSON *incomplete);

#endif
