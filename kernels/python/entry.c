/* The worker's entry point when it runs inside a Python interpreter. samebits._bridge calls it. */
#include "harness/base/paths.h"
#include "harness/case/case.h"
#include "harness/exec/module.h"
#include "harness/worker/worker.h"

#include <stdlib.h>

/* Serves the supervisor until it hangs up, and returns the exit status. `program` is the path of
 * samebits, beside which the other modules lie. */
__attribute__((visibility("default"))) int samebits_python_worker(const char *program,
                                                                  sb_python_loader *loader);

int samebits_python_worker(const char *program, sb_python_loader *loader) {
    sb_init_json();
    sb_program_link = program;
    char *tables = sb_describe_tables();
    sb_set_python_loader(loader, tables);
    sb_exit exit = sb_worker_main();
    sb_set_python_loader(NULL, NULL);
    free(tables);
    return (int)exit;
}
