/* Where the program's own files are, in a build folder or an install. */
#ifndef SB_BASE_PATHS_H
#define SB_BASE_PATHS_H

#include <stdbool.h>

/* Where the program is found. A worker that runs inside Python points it at samebits. */
extern const char *sb_program_link;

/* Each returns a path for the caller to free, or NULL if there is no such file. */

/* The running program. */
char *sb_program_path(void);
/* A file that lies with the modules. `built_in` is its folder within the build folder. */
char *sb_module_path(const char *built_in, const char *file);
/* Shipped data, such as "cases". */
char *sb_data_path(const char *name);

/* Whether two paths lead to one file, or would once it is made. */
bool sb_is_same_file(const char *a, const char *b);

#endif
