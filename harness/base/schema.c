#include "harness/base/schema.h"

#include <math.h>
#include <stdlib.h>

typedef SB_LIST(void *) any_list;

const char sb_absent[] = "";

static void replace(const char **member, const char *owned) {
    if (sb_given(*member)) {
        free((char *)*member);
    }
    *member = owned;
}

void sb_assign(const char **member, const char *text) {
    replace(member, sb_given(text) ? sb_strdup(text) : sb_absent);
}

void sb_assign_format(const char **member, const char *format, ...) {
    sb_text text = {0};
    SB_TEXT_ADD_ARGUMENTS(&text, format);
    sb_assign(member, sb_text_view(&text));
    sb_text_free(&text);
}

void sb_assign_numbers(sb_numbers *list, const int64_t *values, size_t count) {
    int64_t *copy = sb_calloc(count + 1, sizeof *copy);
    for (size_t i = 0; i < count; i++) {
        copy[i] = values[i];
    }
    free(list->items);
    *list = (sb_numbers){true, count, copy};
}

void sb_strings_add(sb_strings *list, const char *text) {
    list->items = sb_grow(list->items, list->count, sizeof *list->items);
    list->items[list->count++] = sb_strdup(text);
    list->given = true;
}

bool sb_strings_have(const sb_strings *list, const char *text) {
    SB_EACH(const char *, item, *list) {
        if (strcmp(item, text) == 0) {
            return true;
        }
    }
    return false;
}

bool sb_strings_match(const sb_strings *globs, const char *text) {
    SB_EACH(const char *, glob, *globs) {
        if (sb_glob_matches(glob, text)) {
            return true;
        }
    }
    return false;
}

void sb_strings_free(sb_strings *list) {
    SB_EACH(const char *, item, *list) {
        free((char *)item);
    }
    free(list->items);
    *list = (sb_strings){0};
}

/* Sets the members whose empty value is not all zero. */
static void initialise(const sb_schema *schema, char *item) {
    for (const sb_member *m = schema->members; m < schema->members + schema->count; m++) {
        void *at = item + m->offset;
        if (m->type == SB_AS_STRING) {
            *(const char **)at = sb_absent;
        } else if (m->type == SB_AS_REAL || m->type == SB_AS_MEASURE) {
            *(double *)at = NAN;
        } else if (m->type == SB_AS_OBJECT) {
            initialise(m->schema, at);
        }
    }
}

void *sb_schema_new(const sb_schema *schema) {
    void *item = sb_calloc(1, schema->size);
    initialise(schema, item);
    return item;
}

/* Lists of different item types are copied in and out, because C does not let them alias. */
static any_list list_at(const void *at) {
    any_list list;
    memcpy(&list, at, sizeof list);
    return list;
}

void sb_schema_add(void *list, void *item) {
    any_list longer = list_at(list);
    longer.items = sb_grow(longer.items, longer.count, sizeof item);
    memcpy(&longer.items[longer.count++], &item, sizeof item);
    longer.given = true;
    memcpy(list, &longer, sizeof longer);
}

void *sb_schema_append(const sb_schema *schema, void *list) {
    void *item = sb_schema_new(schema);
    sb_schema_add(list, item);
    return item;
}

static void free_members(const sb_schema *schema, void *item) {
    cJSON_Delete(*(cJSON **)item);
    for (const sb_member *m = schema->members; m < schema->members + schema->count; m++) {
        void *at = (char *)item + m->offset;
        if (m->type == SB_AS_STRING) {
            replace(at, sb_absent);
        } else if (m->type == SB_AS_NUMBERS) {
            free(((sb_numbers *)at)->items);
        } else if (m->type == SB_AS_STRINGS) {
            sb_strings_free(at);
        } else if (m->type == SB_AS_JSON) {
            cJSON_Delete(*(cJSON **)at);
        } else if (m->type == SB_AS_OBJECT) {
            free_members(m->schema, at);
        } else if (m->type == SB_AS_POINTER) {
            sb_schema_free(m->schema, *(void **)at);
        } else if (m->type == SB_AS_LIST || m->type == SB_AS_MAP) {
            sb_schema_free_list(m->schema, at);
        }
    }
}

void sb_schema_free(const sb_schema *schema, void *item) {
    if (item != NULL) {
        free_members(schema, item);
        free(item);
    }
}

void sb_schema_free_list(const sb_schema *schema, void *list) {
    any_list items = list_at(list);
    SB_EACH(void *, item, items) {
        sb_schema_free(schema, item);
    }
    free(items.items);
    memset(list, 0, sizeof items);
}

size_t sb_member_place(const sb_schema *schema, size_t first, size_t likely, const char *key) {
    for (size_t tried = first, i = likely; tried < schema->count; tried++, i++) {
        i = i < schema->count ? i : first;
        if (strcmp(schema->members[i].key, key) == 0) {
            return i;
        }
    }
    return schema->count;
}
