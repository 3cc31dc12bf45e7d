/* Members are found by walking the environment, so that whatever a backend or a later release
 * records is compared too. */
#include "harness/upgrade/environment.h"

#include "harness/base/table.h"
#include "harness/result/libraries.h"
#include "harness/result/report.h"

#include <stdlib.h>

typedef struct {
    const char *name;
    char *values[2]; /* old and new; NULL where a report lacks it */
    int rank;
} fact;

typedef struct {
    sb_names names; /* numbered as the items are */
    fact *items;
    size_t count;
    int side;
} facts;

/* Changes are listed in the order of these sections, and by the table of libraries within each. */
enum {
    VERSION,
    GPU,
    VARIABLE,
    LIBRARY_FILE,
    LIBRARY_PART,
    NUMERICAL_FILE,
    OTHER_FACT,
    OTHER_FILE,
    SECTIONS
};

static int file_rank(const char *file) {
    static const char *const numerical[] = {"libcudart", "libcufft", "libnvJitLink", "lib*blas*",
                                            "libmkl*"};
    for (int i = 0; i < SB_LIBRARIES; i++) {
        const sb_library *library = &sb_libraries[i];
        if (library->files != NULL && sb_glob_matches(library->files, file)) {
            /* A library may load many parts, which must not crowd out the other libraries. */
            bool is_part = sb_library_has_backend(library) && strchr(file, '_') != NULL;
            return (is_part ? LIBRARY_PART : LIBRARY_FILE) * SB_LIBRARIES + i;
        }
    }
    for (int i = 0; i < (int)SB_COUNT(numerical); i++) {
        if (sb_glob_matches(numerical[i], file)) {
            return NUMERICAL_FILE * SB_LIBRARIES + i;
        }
    }
    return OTHER_FILE * SB_LIBRARIES;
}

static int rank_of(const char *name) {
    const sb_library *library = sb_library_named(name);
    if (library != NULL) {
        return VERSION * SB_LIBRARIES + (int)(library - sb_libraries);
    }
    if (sb_glob_matches("libraries.*", name)) {
        return file_rank(name + strlen("libraries."));
    }
    return SB_LIBRARIES * (sb_glob_matches("devices.*.name", name) ? GPU
                           : sb_glob_matches("variables.*", name)  ? VARIABLE
                                                                   : OTHER_FACT);
}

static void note(facts *all, const char *name, const cJSON *value) {
    size_t n = sb_name_number(&all->names, name);
    if (n == all->count) {
        all->items = sb_grow(all->items, all->count, sizeof *all->items);
        all->items[all->count++] = (fact){.name = all->names.texts[n], .rank = rank_of(name)};
    }
    char **text = &all->items[n].values[all->side];
    free(*text);
    *text = cJSON_IsString(value) ? sb_strdup(value->valuestring) : sb_json_text(value);
}

/* An item of a list goes by its name, or else by its place. Many GPUs have one name. */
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
    /* What a backend declares is no circumstance of the run, and older reports lack it. */
    bool declared = sb_glob_matches("backends.*.components", path) ||
                    sb_glob_matches("backends.*.enumerated", path);
    if (empty || declared || strcmp(path, "libraries") == 0) {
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
    const cJSON *environment = sb_get(head, "environment");
    walk(all, "", environment);
    walk(all, "tier", sb_get(sb_get(head, "cases"), "tier"));
    walk(all, "settings", sb_get(head, "settings"));
    note_libraries(all, sb_get(environment, "libraries"));
}

/* A setting that a report lacks was off. A library that a run never loaded has not changed. */
static bool differs(const fact *f) {
    const char *old = f->values[0];
    const char *new = f->values[1];
    if (old != NULL && new != NULL) {
        return strcmp(old, new) != 0;
    }
    bool unset = sb_glob_matches("settings.*", f->name) && strcmp(old ? old : new, "false") == 0;
    const sb_library *library = sb_library_named(f->name);
    return !unset && !(library != NULL && library->on_demand);
}

static void add_change(cJSON *changes, const fact *f) {
    static const char *const sides[] = {"old", "new"};
    cJSON *change = sb_append_object(changes);
    sb_set_string(change, "name", f->name);
    for (int s = 0; s < 2; s++) {
        sb_set(change, sides[s],
               f->values[s] ? cJSON_CreateString(f->values[s]) : cJSON_CreateNull());
    }
}

cJSON *sb_environment_changes(const cJSON *old_head, const cJSON *new_head) {
    facts all = {.side = 1};
    walk_head(&all, new_head);
    all.side = 0;
    walk_head(&all, old_head);
    cJSON *changes = cJSON_CreateArray();
    for (int rank = 0; rank < SECTIONS * SB_LIBRARIES; rank++) {
        for (size_t i = 0; i < all.count; i++) {
            if (all.items[i].rank == rank && differs(&all.items[i])) {
                add_change(changes, &all.items[i]);
            }
        }
    }
    for (size_t i = 0; i < all.count; i++) {
        free(all.items[i].values[0]);
        free(all.items[i].values[1]);
    }
    free(all.items);
    sb_names_free(&all.names);
    return changes;
}

void sb_check_expected_changes(const cJSON *parts, const cJSON *old_head, const cJSON *new_head,
                               cJSON *incomplete) {
    const cJSON *word;
    cJSON_ArrayForEach(word, parts) {
        const char *part = word->valuestring;
        const char *old = sb_get_string(sb_get(old_head, "environment"), part);
        const char *new = sb_get_string(sb_get(new_head, "environment"), part);
        if (old[0] == '\0' || new[0] == '\0') {
            sb_remark(incomplete, "--expect-change %s: the %s run recorded no version", part,
                      new[0] ? "old" : "new");
        } else if (strcmp(old, new) == 0) {
            sb_remark(incomplete, "--expect-change %s: both runs had %s", part, old);
        }
    }
}
