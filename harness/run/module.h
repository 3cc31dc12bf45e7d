/* Loading one backend's library, and checking that it keeps to the plugin ABI. */
#ifndef SB_RUN_MODULE_H
#define SB_RUN_MODULE_H

#include "harness/run/lab.h"

/* The address of `symbol` in the library at `path`, which stays loaded; or NULL. */
void *sb_load_symbol(const char *path, const char *symbol, sb_message *why);

/* Sets module->api, and appends {"op", "variant"} to `kernels` for each kernel on offer. */
bool sb_module_load(sb_module *module, const char *path, cJSON *kernels, sb_message *why);

#endif
