/* The ELF symbol tables of the modules that get loaded. The driver cannot list a module's
 * variables, nor say whether it calls printf or malloc. */
#ifndef SB_WATCH_SYMBOLS_H
#define SB_WATCH_SYMBOLS_H

#include "watch/cuda/support.h"

typedef struct {
    LIST(const char *) variables; /* the writable ones */
    bool prints, allocates;
} module_symbols;

/* Any thread may call these. */
void symbols_read(const char *image, size_t bytes);
/* The `index`th module that has a function of this name, or NULL. */
const module_symbols *symbols_with(const char *function, size_t index);

#endif
