/* The ops that Python plugins define. A child process imports the plugins and answers questions
 * about their ops, so that nothing a plugin does can end the supervisor. */
#ifndef SB_SUPERVISOR_DEFINER_H
#define SB_SUPERVISOR_DEFINER_H

#include "harness/base/tree.h"
#include "reference/op.h"

typedef struct sb_definer sb_definer;

/* Registers the ops of the Python plugins in this list, and adds a definer to `definers`, which
 * starts as NULL. Plugins that ship with samebits define none, and are passed over. */
bool sb_define_ops(sb_definer **definers, const cJSON *plugins, double timeout, sb_message *why);
/* The plugin that defines this op, as it was given; NULL for any other op. */
const char *sb_defining_plugin(const sb_definer *definers, const sb_op *op);
/* Ends the child processes, to free their memory. A later question starts one again. */
void sb_rest_definers(sb_definer *definers);
/* Also takes their ops away. */
void sb_close_definers(sb_definer *definers);

#endif
