#include "harness/report/names.h"

#include <search.h>
#include <stdlib.h>

typedef struct {
    const char *text;
    size_t number;
    char copy[];
} entry;

static int by_text(const void *a, const void *b) {
    return strcmp(((const entry *)a)->text, ((const entry *)b)->text);
}

size_t sb_name_find(const sb_names *names, const char *text) {
    entry wanted = {.text = text};
    entry *const *found = tfind(&wanted, &names->tree, by_text);
    return found ? (*found)->number : SIZE_MAX;
}

size_t sb_name_number(sb_names *names, const char *text) {
    size_t number = sb_name_find(names, text);
    if (number != SIZE_MAX) {
        return number;
    }
    size_t size = strlen(text) + 1;
    entry *added = sb_calloc(1, sizeof *added + size);
    added->text = memcpy(added->copy, text, size);
    added->number = names->count;
    names->texts = sb_grow(names->texts, names->count, sizeof *names->texts);
    names->texts[names->count] = added->text;
    /* Without memory for its node, the text keeps its number but gets another next time. */
    tsearch(added, &names->tree, by_text);
    return names->count++;
}

void sb_names_free(sb_names *names) {
    tdestroy(names->tree, free);
    free(names->texts);
    *names = (sb_names){0};
}
