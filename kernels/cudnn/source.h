/* Prints scripts as C. */
#ifndef SB_CUDNN_SOURCE_H
#define SB_CUDNN_SOURCE_H

#include "kernels/cudnn/script.h"

/* Writes run_kernel(), as sb_kernel.source describes it. */
void sb_write_source(const sb_script *script, FILE *out);

/* Writes one phase's calls. A base script's come first. */
void sb_write_phase(const sb_script *script, sb_phase phase, FILE *out);

/* A call in brief, for messages: its function, and the variables and enums that it is given. */
void sb_name_step(const sb_step *step, char *name, size_t size);

/* Appends to a string in a buffer of `size` bytes. */
__attribute__((format(printf, 3, 4))) void sb_append_text(char *text, size_t size,
                                                          const char *format, ...);

#endif
