/* Getting the ops that a file's cases need, from the plugins that define them. */
#include "harness/case/format.h"
#include "harness/case/loader.h"

#include <stdlib.h>

/* Whether a value, or an item of a sweep's list at this place, is the name of no op. */
static bool is_unknown(const cJSON *value, int place) {
    value = place >= 0 && cJSON_IsArray(value) ? cJSON_GetArrayItem(value, place) : value;
    return cJSON_IsString(value) && sb_find_op(value) == NULL;
}

static bool sweeps_unknown_op(const cJSON *axis) {
    char *keys = sb_strdup(axis->string);
    bool joined = strchr(keys, ',') != NULL;
    bool unknown = false;
    char *rest = keys;
    for (int place = 0; rest != NULL; place++) {
        const cJSON *item = sb_same_word(strsep(&rest, ","), "op") ? axis->child : NULL;
        for (; item != NULL; item = item->next) {
            unknown |= is_unknown(item, joined ? place : -1);
        }
    }
    free(keys);
    return unknown;
}

static bool lacks_an_op(const cJSON *first) {
    for (const cJSON *object = first; object != NULL; object = object->next) {
        const cJSON *sweep = sb_json_member(object, "sweep");
        const cJSON *axis = cJSON_IsObject(sweep) ? sweep->child : NULL;
        while (axis != NULL && !sweeps_unknown_op(axis)) {
            axis = axis->next;
        }
        if (axis != NULL || is_unknown(sb_json_member(object, "op"), -1)) {
            return true;
        }
    }
    return false;
}

static bool is_python_file(const cJSON *node) {
    const char *extension = cJSON_IsString(node) ? strrchr(node->valuestring, '.') : NULL;
    return extension != NULL && strcmp(extension, ".py") == 0;
}

bool sb_loader_get_ops(sb_loader *l, const cJSON *first, const cJSON *plugins,
                       sb_input_errors *errors) {
    const sb_suite *suite = l->suite;
    bool list = cJSON_IsArray(plugins);
    const cJSON *start = list ? plugins->child : cJSON_IsNull(plugins) ? NULL : plugins;
    for (const cJSON *item = start; item != NULL; item = list ? item->next : NULL) {
        if (!is_python_file(item)) {
            return sb_input_error_at(errors, sb_json_line(item),
                                     "\"plugins\" lists the .py files that define ops, not %s",
                                     sb_json_phrase(item).text);
        }
    }
    bool ok = suite->define == NULL || !lacks_an_op(first) || suite->define(suite->context, NULL);
    for (const cJSON *item = start;
         ok && item != NULL && suite->define != NULL && lacks_an_op(first);
         item = list ? item->next : NULL) {
        const char *name = item->valuestring;
        bool as_it_is = name[0] == '/' || strcmp(l->folder, ".") == 0;
        char *path = as_it_is ? sb_strdup(name) : sb_format("%s/%s", l->folder, name);
        ok = suite->define(suite->context, path);
        free(path);
    }
    /* The cases' errors would only repeat the plugin's. */
    l->full |= !ok;
    l->suite->error_count += !ok;
    return ok;
}
