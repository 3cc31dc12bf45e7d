/* Loading one backend's library, checking that it keeps to the plugin ABI, and listing its kernels.
 */
#ifndef SB_EXEC_MODULE_H
#define SB_EXEC_MODULE_H

#include "harness/base/schema.h"
#include "harness/exec/runtime.h"

/* The address of `symbol` in the library at `path`, which stays loaded; or NULL. */
void *sb_load_symbol(const char *path, const char *symbol, sb_message *why);

/* Gives the backend for a Python plugin, or NULL. */
typedef const sb_backend *sb_python_loader(const char *file, sb_message *why);
/* Only a worker that runs inside Python has a loader: see kernels/python/entry.c. */
void sb_set_python_loader(sb_python_loader *loader);

/* Sets module->api, and appends {"op", "variant"} to `kernels` for each kernel on offer. */
bool sb_module_load(sb_module *module, const char *path, cJSON *kernels, sb_message *why);

/* Adds a module's kernels for one problem, as sb_list_impls does. If one of the user's globs names
 * a variant that is not among them, it also asks the module to search for that variant. */
void sb_list_requested_impls(const sb_module *module, const sb_problem *problem,
                             const sb_strings *globs, sb_impls *impls);

#endif
