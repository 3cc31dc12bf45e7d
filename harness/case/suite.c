#include "harness/case/suite.h"

#include "harness/case/loader.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

static bool check_format(const cJSON *format, sb_input_errors *errors) {
    sb_wide version = SB_CASE_FORMAT;
    if (format != NULL && !cJSON_IsNull(format) &&
        !sb_json_integer(format, 1, INT64_MAX, &version)) {
        return sb_input_error_at(errors, sb_json_line(format), "format must be %d, not %s",
                                 SB_CASE_FORMAT, sb_json_phrase(format).text);
    }
    return version <= SB_CASE_FORMAT ||
           sb_input_error_at(
               errors, sb_json_line(format),
               "format %s is newer than format %d, which this samebits reads; upgrade it",
               sb_json_phrase(format).text, SB_CASE_FORMAT);
}

/* Recognises a report or a file of rules, which would otherwise give an error for each key. */
static bool check_kind(const cJSON *root, sb_input_errors *errors) {
    if (sb_json_member(root, "results") != NULL && sb_json_member(root, "summary") != NULL) {
        return sb_input_error_at(errors, 0, "this is a report; keep reports apart from cases");
    }
    return sb_json_member(root, "rules") == NULL || sb_json_member(root, "op") != NULL ||
           sb_json_member(root, "cases") != NULL ||
           sb_input_error_at(errors, 0,
                             "these are known-finding rules; give them to --known, and keep them "
                             "apart from cases or in a folder named known");
}

/* The first case in any of a file's three forms, or NULL. */
static cJSON *first_case(cJSON *root, sb_input_errors *errors) {
    static const char *const keys[] = {"cases", "format", "note", "$schema", NULL};
    cJSON *format = sb_json_member(root, "format");
    if (!check_kind(root, errors) || !check_format(format, errors)) {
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
    if (sb_json_members(root, keys, members, errors) && !cJSON_IsArray(members[0])) {
        sb_input_error_at(errors, sb_json_line(members[0] != NULL ? members[0] : root),
                          "\"cases\" must be a list in [ ]");
    }
    return members[0] != NULL && cJSON_IsArray(members[0]) ? members[0]->child : NULL;
}

static void load_file(sb_loader *l, const char *path, bool regular) {
    sb_suite *suite = l->suite;
    suite->files = sb_grow(suite->files, suite->file_count, sizeof *suite->files);
    suite->empty = sb_grow(suite->empty, suite->file_count, sizeof *suite->empty);
    l->file = suite->files[suite->file_count++] = sb_strdup(path);
    char *copy = sb_strdup(path);
    l->folder = regular ? dirname(copy) : "."; /* a pipe has no folder */
    sb_input_errors errors = {0};
    cJSON *root = sb_json_scan(path, SB_MAX_CASE_FILE_BYTES, &errors);
    cJSON *plugins = cJSON_DetachItemViaPointer(root, sb_json_member(root, "plugins"));
    cJSON *object = root != NULL ? first_case(root, &errors) : NULL;
    suite->empty[suite->file_count - 1] = object == NULL;
    if (sb_loader_get_ops(l, object, plugins, &errors)) {
        sb_loader_take(l, object, &errors);
    }
    cJSON_Delete(plugins);
    sb_loader_add_errors(l, &errors);
    cJSON_Delete(root);
    free(copy);
    l->folder = NULL;
}

static bool first_visit(sb_loader *l, const struct stat *status) {
    sb_table_entry *visits = sb_table_at_format(&l->visited, "%jx:%jx", (uintmax_t)status->st_dev,
                                                (uintmax_t)status->st_ino);
    return visits->number++ == 0;
}

static int by_entry_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static size_t load_path(sb_loader *l, const char *path);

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

static size_t load_folder(sb_loader *l, const char *folder) {
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, by_entry_name);
    if (count < 0) {
        sb_suite_add_error(l->suite, folder, 0, strerror(errno));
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
static size_t load_path(sb_loader *l, const char *path) {
    struct stat status;
    if (stat(path, &status) != 0) {
        sb_suite_add_error(l->suite, path, 0, strerror(errno));
    } else if (first_visit(l, &status)) {
        if (S_ISDIR(status.st_mode)) {
            return load_folder(l, path);
        }
        load_file(l, path, S_ISREG(status.st_mode));
    }
    return 1;
}

bool sb_suite_load(sb_suite *suite, const char *const *paths, size_t path_count) {
    sb_loader l = {.suite = suite};
    for (size_t i = 0; i < suite->count; i++) {
        sb_table_at(&l.places, suite->entries[i].name)->number = i + 1;
    }
    for (size_t i = 0; i < path_count && !l.full; i++) {
        if (load_path(&l, paths[i]) == 0) {
            sb_suite_add_error(suite, paths[i], 0, "this folder holds no .json case files");
        }
    }
    sb_loader_finish(&l);
    sb_table_free(&l.visited);
    sb_table_free(&l.places);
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
    free(suite->empty);
    sb_text_free(&suite->errors);
    *suite = (sb_suite){0};
}
