/* Collecting the kernels that a backend offers. */
#include "harness/run/lab.h"

#include <stdlib.h>

typedef struct {
    sb_kernel_sink sink;
    const sb_module *module;
    const sb_problem *problem;
    sb_subjects *subjects;
} collector;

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

void sb_subjects_free(sb_subjects *subjects) {
    for (size_t i = 0; i < subjects->count; i++) {
        free(subjects->items[i].name);
        free(subjects->items[i].op);
    }
    free(subjects->items);
    *subjects = (sb_subjects){0};
}
