#include "harness/case/suite.h"

#include "harness/case/format.h"
#include "harness/case/sweep.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <search.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

/* Lines shown for one sweep, and for one suite. */
enum { SWEEP_LINES = 20, SUITE_LINES = 1000 };

typedef struct {
    sb_suite *suite;
    void *visited; /* a tsearch tree of the files and folders seen, as "DEVICE:INODE" */
    void *names;   /* a tsearch tree of named_entry */
    const char *file;
    const char *folder;
    bool full; /* a limit on the whole suite was passed */
} loader;

typedef struct {
    const char *name;
    size_t index;
} named_entry;

static void add_error(sb_suite *suite, const char *file, int line, const char *text) {
    if (suite->error_count < SUITE_LINES) {
        sb_text_add_mistake(&suite->errors, file, line, text);
    } else if (suite->error_count == SUITE_LINES) {
        sb_text_add_mistake(&suite->errors, file, line, "further mistakes are not shown");
    }
    suite->error_count++;
}

static int by_line(const void *a, const void *b) {
    const sb_mistake *first = a;
    const sb_mistake *second = b;
    return first->line != second->line ? first->line - second->line
                                       : strverscmp(first->text, second->text);
}

/* Moves a file's mistakes to the suite, in the order of their lines. */
static void add_errors(loader *l, sb_mistakes *mistakes) {
    if (mistakes->count > 1) {
        qsort(mistakes->items, mistakes->count, sizeof *mistakes->items, by_line);
    }
    for (size_t i = 0; i < mistakes->count; i++) {
        add_error(l->suite, l->file, mistakes->items[i].line, mistakes->items[i].text);
    }
    sb_mistakes_free(mistakes);
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const named_entry *)a)->name, ((const named_entry *)b)->name);
}

static void remember_name(loader *l, size_t index) {
    named_entry *named = sb_calloc(1, sizeof *named);
    *named = (named_entry){.name = l->suite->entries[index].name, .index = index};
    if (tsearch(named, &l->names, by_name) == NULL) {
        free(named);
        add_error(l->suite, l->suite->entries[index].file, 0, "out of memory");
    }
}

static void add_entry(loader *l, const sb_case *c, sb_entry entry, sb_mistakes *mistakes) {
    sb_suite *suite = l->suite;
    entry.digest = sb_case_digest(c);
    named_entry **found = tfind(&(named_entry){.name = c->name}, &l->names, by_name);
    if (found != NULL) {
        const sb_entry *first = &suite->entries[(*found)->index];
        if (entry.own_name || first->own_name || strcmp(first->digest.hex, entry.digest.hex) != 0) {
            sb_mistake_at(mistakes, entry.line, "the name is already used at %s:%d; %s",
                          first->file, first->line,
                          first->file == entry.file && first->line == entry.line
                              ? "rename one, or remove the value that a sweep repeats"
                              : "rename one");
        }
        return;
    }
    entry.name = sb_strdup(c->name);
    entry.json = sb_case_to_json(c);
    entry.op = c->spec.op;
    entry.tier = c->tier;
    suite->entries = sb_grow(suite->entries, suite->count, sizeof entry);
    suite->entries[suite->count++] = entry;
    remember_name(l, suite->count - 1);
    suite->json_bytes += strlen(entry.json);
}

/* One item of a file's list. */
typedef struct {
    const cJSON *object; /* without its sweep */
    const cJSON *sweep;
    size_t number; /* from 1 */
} file_item;

/* Adds a point's name; for a case with none, its place in the file. */
static char *point_name(const file_item *item, const sb_text *label, bool *own) {
    const cJSON *name = sb_json_member(item->object, "name");
    const char *slash = label->length > 0 ? "/" : "";
    *own = cJSON_IsString(name) && name->valuestring[0] != '\0' &&
           strlen(name->valuestring) <= SB_MAX_NAME_BYTES;
    return *own ? sb_format("%s%s%s", name->valuestring, slash, sb_text_view(label))
                : sb_format("#%zu%s%s", item->number, slash, sb_text_view(label));
}

/* Returns what to call the point in messages. */
static char *load_point(loader *l, const file_item *item, const sb_sweep *sweep, size_t point,
                        bool keep, sb_mistakes *mistakes) {
    cJSON *swept = sweep->key_count > 0 ? cJSON_Duplicate(item->object, true) : NULL;
    sb_text label = {0};
    bool ok = swept == NULL || sb_sweep_apply(sweep, point, swept, &label, mistakes);
    sb_entry entry = {.file = l->file, .line = sb_json_line(item->object)};
    char *name = point_name(item, &label, &entry.own_name);
    sb_case c = {.spec.seed = l->suite->default_seed};
    sb_reader reader = {.c = &c, .folder = l->folder, .mistakes = mistakes};
    if (sb_read_case(&reader, swept != NULL ? swept : item->object) && ok) {
        free(c.name);
        c.name = entry.own_name ? sb_strdup(name) : sb_default_name(&c, reader.own_seed);
        entry.own_seed = reader.own_seed;
        if (strlen(c.name) > SB_MAX_NAME_BYTES) {
            sb_mistake_at(mistakes, entry.line, "with its sweep the name is over %d bytes",
                          SB_MAX_NAME_BYTES);
        } else if (keep) {
            add_entry(l, &c, entry, mistakes);
        }
    }
    sb_case_free(&c);
    sb_text_free(&label);
    cJSON_Delete(swept);
    return name;
}

/* Moves a point's mistakes to the file's, but for those that its sweep has `shown` already. */
static void keep_new(sb_mistakes *found, const char *name, int case_line, sb_mistakes *shown,
                     sb_mistakes *mistakes) {
    size_t earlier = shown->count;
    for (size_t i = 0; i < found->count; i++) {
        const sb_mistake *mistake = &found->items[i];
        bool repeat = false;
        for (size_t j = 0; j < earlier && !repeat; j++) {
            repeat = by_line(mistake, &shown->items[j]) == 0;
        }
        if (!repeat) {
            sb_mistake_at(shown, mistake->line, "%s", mistake->text);
            sb_mistake_at(mistakes, mistake->line > 0 ? mistake->line : case_line, "case %s: %s",
                          name, mistake->text);
        }
    }
    sb_mistakes_free(found);
}

static bool too_large(loader *l, int line, sb_mistakes *mistakes) {
    l->full = true;
    return sb_mistake_at(
        mistakes, line,
        "the expanded cases pass the limit of %d MiB here; move values to .npy files",
        SB_MAX_SUITE_BYTES >> 20);
}

static void load_item(loader *l, const file_item *item, sb_mistakes *mistakes) {
    int line = sb_json_line(item->object);
    sb_mistakes found = {0};
    sb_mistakes shown = {0};
    sb_sweep sweep;
    size_t points = sb_sweep_read(&sweep, item->sweep, &found) ? sweep.points : 0;
    bool own;
    char *name = point_name(item, &(sb_text){0}, &own);
    keep_new(&found, name, line, &shown, mistakes);
    /* A range that outgrows a limit does so at its end, and is refused without the long way there.
     */
    size_t most = points;
    if (points > SUITE_LINES) {
        char *last = load_point(l, item, &sweep, points - 1, false, &found);
        most = found.count > 0 ? SUITE_LINES : points;
        keep_new(&found, last, line, &shown, mistakes);
        free(last);
    }
    size_t idle = 0; /* points in a row that were wrong */
    for (size_t point = 0; point < points && !l->full; point++) {
        if (shown.count >= SWEEP_LINES || idle >= SUITE_LINES || point == most) {
            sb_mistake_at(mistakes, line, "case %s: its other %zu points were not checked", name,
                          points - point);
            break;
        }
        char *point_label = load_point(l, item, &sweep, point, true, &found);
        idle = found.count > 0 ? idle + 1 : 0;
        keep_new(&found, point_label, line, &shown, mistakes);
        free(point_label);
        if (l->suite->json_bytes > SB_MAX_SUITE_BYTES) {
            too_large(l, line, mistakes);
        }
    }
    free(name);
    sb_sweep_free(&sweep);
    sb_mistakes_free(&shown);
}

/* About the bytes of a value as a case writes it, leaving out one member. */
static double bytes_of(const cJSON *node, const cJSON *but) {
    double bytes = cJSON_IsString(node) ? (double)strlen(node->valuestring) : 5;
    for (const cJSON *child = node->child; child != NULL; child = child->next) {
        bytes += child != but ? bytes_of(child, but) : 0;
    }
    return bytes;
}

/* Counts before expanding, so that too many cases, or too large ones, are refused at once. */
static bool check_count(loader *l, const cJSON *first, sb_mistakes *mistakes) {
    size_t count = l->suite->count;
    double bytes = (double)l->suite->json_bytes;
    for (const cJSON *object = first; object != NULL; object = object->next) {
        sb_sweep sweep;
        sb_mistakes later = {0};
        const cJSON *member = sb_json_member(object, "sweep");
        size_t points = sb_sweep_read(&sweep, member, &later) ? sweep.points : 0;
        count += points;
        bytes += (double)points * bytes_of(object, member);
        for (int a = 0; points > 0 && a < sweep.axis_count; a++) {
            const sb_axis *axis = &sweep.axes[a];
            bytes += (double)points * bytes_of(axis->node, NULL) / (double)axis->count;
        }
        sb_sweep_free(&sweep);
        sb_mistakes_free(&later);
        if (count > SB_MAX_SUITE_CASES) {
            l->full = true;
            return sb_mistake_at(mistakes, sb_json_line(object),
                                 "the suite passes the limit of %d cases here; run it in parts",
                                 SB_MAX_SUITE_CASES);
        }
        if (bytes > SB_MAX_SUITE_BYTES) {
            return too_large(l, sb_json_line(object), mistakes);
        }
    }
    return true;
}

static bool check_format(const cJSON *format, sb_mistakes *mistakes) {
    sb_wide version = SB_CASE_FORMAT;
    if (format != NULL && !cJSON_IsNull(format) &&
        !sb_json_integer(format, 1, INT64_MAX, &version)) {
        return sb_mistake_at(mistakes, sb_json_line(format), "format must be %d, not %s",
                             SB_CASE_FORMAT, sb_json_phrase(format).text);
    }
    return version <= SB_CASE_FORMAT ||
           sb_mistake_at(mistakes, sb_json_line(format),
                         "format %s is newer than format %d, which this samebits reads; upgrade it",
                         sb_json_phrase(format).text, SB_CASE_FORMAT);
}

/* The first case in any of a file's three forms, or NULL. */
static cJSON *first_case(cJSON *root, sb_mistakes *mistakes) {
    static const char *const keys[] = {"cases", "format", "note", "$schema", NULL};
    cJSON *format = sb_json_member(root, "format");
    if (!check_format(format, mistakes)) {
        return NULL;
    }
    bool wrapped = false;
    for (const cJSON *m = cJSON_IsObject(root) ? root->child : NULL; m != NULL; m = m->next) {
        wrapped = wrapped || sb_nearest_word(m->string, keys) == keys[0];
    }
    if (!wrapped || sb_json_member(root, "op") != NULL) {
        cJSON_Delete(cJSON_DetachItemViaPointer(root, format));
        return cJSON_IsArray(root) ? root->child : root;
    }
    const cJSON *members[SB_COUNT(keys)];
    if (sb_json_members(root, keys, members, mistakes) && !cJSON_IsArray(members[0])) {
        sb_mistake_at(mistakes, sb_json_line(members[0] != NULL ? members[0] : root),
                      "\"cases\" must be a list in [ ]");
    }
    return members[0] != NULL && cJSON_IsArray(members[0]) ? members[0]->child : NULL;
}

static void load_file(loader *l, const char *path, bool regular) {
    sb_suite *suite = l->suite;
    suite->files = sb_grow(suite->files, suite->file_count, sizeof *suite->files);
    l->file = suite->files[suite->file_count++] = sb_strdup(path);
    char *copy = sb_strdup(path);
    l->folder = regular ? dirname(copy) : "."; /* a pipe has no folder */
    sb_mistakes mistakes = {0};
    cJSON *root = sb_json_scan(path, SB_MAX_CASE_FILE_BYTES, &mistakes);
    cJSON *object = root != NULL ? first_case(root, &mistakes) : NULL;
    check_count(l, object, &mistakes);
    for (size_t number = 1; object != NULL && !l->full && mistakes.count <= SUITE_LINES;
         object = object->next, number++) {
        cJSON *sweep = cJSON_DetachItemViaPointer(object, sb_json_member(object, "sweep"));
        const cJSON *again = sb_json_member(object, "sweep");
        if (again != NULL) {
            sb_json_repeated(&mistakes, sweep, again);
        } else {
            load_item(l, &(file_item){object, sweep, number}, &mistakes);
        }
        cJSON_Delete(sweep);
        cJSON_Delete(object->child); /* the next entries take its memory */
        object->child = NULL;
    }
    add_errors(l, &mistakes);
    cJSON_Delete(root);
    free(copy);
    l->folder = NULL;
}

static int by_text(const void *a, const void *b) {
    return strcmp(a, b);
}

static bool first_visit(loader *l, const struct stat *status) {
    char *identity = sb_format("%jx:%jx", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino);
    char **found = tsearch(identity, &l->visited, by_text);
    bool first = found == NULL || *found == identity;
    if (found == NULL || !first) {
        free(identity);
    }
    return first;
}

static int by_entry_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static size_t load_path(loader *l, const char *path);

static bool belongs(const char *path, const char *name) {
    struct stat status;
    if (name[0] == '.') {
        return false;
    }
    bool exists = stat(path, &status) == 0;
    if (exists && S_ISDIR(status.st_mode)) {
        return strcmp(name, "known") != 0;
    }
    const char *extension = strrchr(name, '.');
    return extension != NULL && strcasecmp(extension, ".json") == 0 &&
           (!exists || S_ISREG(status.st_mode));
}

static size_t load_folder(loader *l, const char *folder) {
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, by_entry_name);
    if (count < 0) {
        add_error(l->suite, folder, 0, strerror(errno));
        return 1;
    }
    size_t reached = 0;
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    for (int i = 0; i < count; i++) {
        char *path = sb_format("%s%s%s", folder, slash, entries[i]->d_name);
        if (!l->full && belongs(path, entries[i]->d_name)) {
            reached += load_path(l, path);
        }
        free(path);
        free(entries[i]);
    }
    free(entries);
    return reached;
}

/* Returns 0 for a folder in which there was nothing to load. */
static size_t load_path(loader *l, const char *path) {
    struct stat status;
    if (stat(path, &status) != 0) {
        add_error(l->suite, path, 0, strerror(errno));
    } else if (first_visit(l, &status)) {
        if (S_ISDIR(status.st_mode)) {
            return load_folder(l, path);
        }
        load_file(l, path, S_ISREG(status.st_mode));
    }
    return 1;
}

bool sb_suite_load(sb_suite *suite, const char *const *paths, size_t path_count) {
    loader l = {.suite = suite};
    for (size_t i = 0; i < suite->count; i++) {
        remember_name(&l, i);
    }
    for (size_t i = 0; i < path_count && !l.full; i++) {
        if (load_path(&l, paths[i]) == 0) {
            add_error(suite, paths[i], 0, "this folder holds no .json case files");
        }
    }
    tdestroy(l.visited, free);
    tdestroy(l.names, free);
    return suite->error_count == 0;
}

void sb_suite_free(sb_suite *suite) {
    for (size_t i = 0; i < suite->count; i++) {
        free(suite->entries[i].name);
        free(suite->entries[i].json);
    }
    for (size_t i = 0; i < suite->file_count; i++) {
        free(suite->files[i]);
    }
    free(suite->entries);
    free(suite->files);
    sb_text_free(&suite->errors);
    *suite = (sb_suite){0};
}
