/* What differs between the circumstances of two runs. Members are found by walking, so that
 * whatever a backend or a later release records is compared too. */
#include "harness/upgrade/record.h"

#include <stdlib.h>

typedef struct {
    const char *name;
    char *values[2];
} fact;

typedef struct {
    sb_table places; /* from 1 */
    fact *items;
    size_t count;
    int side;
} facts;

static void note(facts *all, const char *name, const cJSON *value) {
    sb_table_entry *entry = sb_table_at(&all->places, name);
    if (entry->number == 0) {
        all->items = sb_grow(all->items, all->count, sizeof *all->items);
        all->items[all->count++] = (fact){.name = entry->text};
        entry->number = all->count;
    }
    char **text = &all->items[entry->number - 1].values[all->side];
    free(*text);
    *text = cJSON_IsString(value) ? sb_strdup(value->valuestring) : sb_json_text(value);
}

/* An item of a list goes by its name, if it has one. GPUs share theirs. */
static char *path_of(const char *path, const cJSON *item, size_t place) {
    const char *key = item->string                   ? item->string
                      : strcmp(path, "devices") != 0 ? sb_get_string(item, "name")
                                                     : "";
    return key[0] ? sb_format("%s%s%s", path, path[0] ? "." : "", key)
                  : sb_format("%s.%zu", path, place);
}

/* A library goes by its file's name up to the version, so that each that moved is one change. */
static void note_libraries(facts *all, const cJSON *paths) {
    const cJSON *item;
    cJSON_ArrayForEach(item, paths) {
        const char *path = cJSON_IsString(item) ? item->valuestring : "";
        const char *file = basename(path);
        const char *end = strstr(file, ".so") ? strstr(file, ".so") : file + strlen(file);
        char *name = sb_format("libraries.%.*s", (int)(end - file), file);
        note(all, name, item);
        free(name);
    }
}

static void walk(facts *all, const char *path, const cJSON *value) {
    bool empty = value == NULL || cJSON_IsNull(value) || (cJSON_IsArray(value) && !value->child);
    if (empty || strcmp(path, "libraries") == 0) {
        return;
    }
    if (!cJSON_IsObject(value) && !(cJSON_IsArray(value) && cJSON_IsObject(value->child))) {
        note(all, path, value);
        return;
    }
    size_t place = 0;
    const cJSON *item;
    cJSON_ArrayForEach(item, value) {
        char *inner = path_of(path, item, place++);
        walk(all, inner, item);
        free(inner);
    }
}

static void walk_head(facts *all, const cJSON *head) {
    /* The parts that an upgrade is about come first, and the long list of libraries last. */
    static const char *const first[] = {"driver", "cuda", "cudnn"};
    const cJSON *environment = sb_get(head, "environment");
    for (size_t i = 0; i < SB_COUNT(first); i++) {
        walk(all, first[i], sb_get(environment, first[i]));
    }
    walk(all, "", environment);
    walk(all, "tier", sb_get(sb_get(head, "cases"), "tier"));
    walk(all, "settings", sb_get(head, "settings"));
    note_libraries(all, sb_get(environment, "libraries"));
}

cJSON *sb_environment_changes(const cJSON *old_head, const cJSON *new_head) {
    static const char *const sides[] = {"old", "new"};
    facts all = {.side = 1};
    walk_head(&all, new_head);
    all.side = 0;
    walk_head(&all, old_head);
    cJSON *changes = cJSON_CreateArray();
    for (size_t i = 0; i < all.count; i++) {
        char **values = all.items[i].values;
        if (!values[0] || !values[1] || strcmp(values[0], values[1]) != 0) {
            cJSON *change = sb_append_object(changes);
            sb_set_string(change, "name", all.items[i].name);
            for (int s = 0; s < 2; s++) {
                sb_set(change, sides[s],
                       values[s] ? cJSON_CreateString(values[s]) : cJSON_CreateNull());
            }
        }
        free(values[0]);
        free(values[1]);
    }
    free(all.items);
    sb_table_free(&all.places);
    return changes;
}
