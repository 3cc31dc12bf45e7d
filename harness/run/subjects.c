/* Collecting the kernels that a backend offers. */
#include "harness/run/lab.h"

#include <stdlib.h>

typedef struct {
    sb_kernel_sink sink;
    const sb_module *module;
    const sb_problem *problem;
    sb_subjects *subjects;
    const char *glob; /* if set, only new kernels that match it are taken */
} collector;

static bool any_matches(const sb_subjects *subjects, const sb_module *module, const char *glob) {
    for (size_t i = 0; i < subjects->count; i++) {
        if (subjects->items[i].module == module && sb_glob_matches(glob, subjects->items[i].name)) {
            return true;
        }
    }
    return false;
}

static void add(sb_kernel_sink *sink, const sb_kernel *offered, size_t size) {
    collector *self = (collector *)sink;
    sb_subject subject = {.module = self->module};
    memcpy(&subject.kernel, offered, size < sizeof(sb_kernel) ? size : sizeof(sb_kernel));
    const char *op = subject.kernel.op ? subject.kernel.op : "";
    if (self->problem != NULL && strcmp(op, self->problem->op) != 0) {
        return;
    }
    const char *backend = self->module->api->name;
    const char *variant = subject.kernel.variant ? subject.kernel.variant : "default";
    subject.name = sb_format("%s/%s", backend, variant);
    if (self->glob != NULL && (!sb_glob_matches(self->glob, subject.name) ||
                               any_matches(self->subjects, self->module, subject.name))) {
        free(subject.name);
        return;
    }
    subject.op = sb_strdup(op);
    subject.kernel.op = subject.op;
    subject.kernel.variant = subject.name + strlen(backend) + 1;

    sb_subjects *list = self->subjects;
    list->items = sb_grow(list->items, list->count, sizeof *list->items);
    list->items[list->count++] = subject;
}

void sb_list_subjects(const sb_module *module, const sb_problem *problem, sb_subjects *subjects) {
    collector self = {{add}, module, problem, subjects};
    module->api->list(problem, &self.sink);
}

/* Whether the glob's part before its slash allows this backend. */
static bool may_name(const char *glob, const sb_module *module) {
    char *backend = sb_format("%.*s", (int)strcspn(glob, "/"), glob);
    bool matches = sb_glob_matches(backend, module->api->name);
    free(backend);
    return matches;
}

void sb_list_named_subjects(const sb_module *module, const sb_problem *problem, const cJSON *globs,
                            sb_subjects *subjects) {
    sb_list_subjects(module, problem, subjects);
    const cJSON *item;
    cJSON_ArrayForEach(item, globs) {
        const char *glob = item->valuestring;
        const char *slash = strchr(glob, '/');
        /* BACKEND and a star asks for the tier's kernels, not for every one there is. */
        bool names_variant = slash != NULL && strchr("*?[", slash[1]) == NULL;
        if (names_variant && may_name(glob, module) && !any_matches(subjects, module, glob)) {
            sb_problem search = *problem;
            search.effort = SB_EFFORT_TRIAGE;
            search.wanted_variant = !strpbrk(slash, "*?[\\") ? slash + 1 : NULL;
            collector self = {{add}, module, &search, subjects, glob};
            module->api->list(&search, &self.sink);
        }
    }
}

void sb_subjects_free(sb_subjects *subjects) {
    for (size_t i = 0; i < subjects->count; i++) {
        free(subjects->items[i].name);
        free(subjects->items[i].op);
    }
    free(subjects->items);
    *subjects = (sb_subjects){0};
}
