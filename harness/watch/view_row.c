#include "harness/watch/view.h"

void sb_add_view_row(cJSON *view, const char *op, const char *kernel, const char *name,
                     const char *status, const char *message) {
    cJSON *row = sb_append_object(sb_array_at(view, "rows"));
    sb_set_string(row, "op", op);
    sb_set_string(row, "kernel", kernel);
    sb_set_string(row, "case", name);
    sb_set_string(row, "status", status);
    sb_set_string(row, "message", message);
}
