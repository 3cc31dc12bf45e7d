#include "harness/upgrade/table.h"

#include <search.h>
#include <stdlib.h>

static int by_text(const void *a, const void *b) {
    return strcmp(((const sb_table_entry *)a)->text, ((const sb_table_entry *)b)->text);
}

sb_table_entry *sb_table_at(sb_table *table, const char *text) {
    sb_table_entry *const *found = tfind(&(sb_table_entry){text, 0}, &table->root, by_text);
    if (found != NULL) {
        return *found;
    }
    size_t size = strlen(text) + 1;
    sb_table_entry *entry = sb_calloc(1, sizeof *entry + size);
    entry->text = memcpy(entry + 1, text, size);
    while (tsearch(entry, &table->root, by_text) == NULL) {
        free(sb_calloc(1, sizeof *entry)); /* which ends the program, if memory is still short */
    }
    return entry;
}

sb_table_entry *sb_table_at_format(sb_table *table, const char *format, ...) {
    sb_text text = {0};
    va_list args;
    va_start(args, format);
    sb_text_add_va(&text, format, args);
    va_end(args);
    sb_table_entry *entry = sb_table_at(table, sb_text_view(&text));
    sb_text_free(&text);
    return entry;
}

void sb_table_free(sb_table *table) {
    tdestroy(table->root, free);
    table->root = NULL;
}
