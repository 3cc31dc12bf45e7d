/* The ops and dtypes as JSON, so that the Python bridge and the schema's script list neither. */
#include "harness/base/tree.h"
#include "harness/case/case.h"

static void set_words(cJSON *object, const char *key, const char *const *words) {
    cJSON *list = sb_array_at(object, key);
    for (; words != NULL && *words != NULL; words++) {
        sb_append_string(list, *words);
    }
}

static void describe_param(cJSON *entry, const sb_param_info *param) {
    static const char *const kinds[] = {
        [SB_PARAM_DIMS] = "dims", [SB_PARAM_WINDOW] = "window", [SB_PARAM_PADS] = "pads",
        [SB_PARAM_INT] = "int",   [SB_PARAM_FLAG] = "flag",     [SB_PARAM_REAL] = "real",
        [SB_PARAM_WORD] = "word"};
    sb_set_string(entry, "kind", kinds[param->kind]);
    sb_set_string(entry, "doc", param->doc);
    sb_set_string(entry, "default", param->default_doc ? param->default_doc : "");
    cJSON_AddNumberToObject(entry, "low", param->low);
    cJSON_AddNumberToObject(entry, "high", param->high);
    set_words(entry, "words", param->words);
    set_words(entry, "aliases", param->aliases);
}

static void describe_op(cJSON *entry, const sb_op *op) {
    static const char *const roles[] = {"input", "saved", "output", "output"};
    cJSON *optional = sb_array_at(entry, "optional");
    cJSON *brought_by = sb_object_at(entry, "brought_by");
    for (const sb_tensor_info *tensor = op->tensors; tensor->name != NULL; tensor++) {
        sb_set_string(sb_object_at(entry, "tensors"), tensor->name, roles[tensor->role]);
        if (tensor->role == SB_OPTIONAL_OUTPUT) {
            sb_append_string(optional, tensor->name);
        }
        if (tensor->brought_by != NULL) {
            sb_set_string(brought_by, tensor->name, tensor->brought_by);
        }
    }
    if (sb_is_user_op(op)) {
        set_words(entry, "sizes", op->sizes);
    }
    cJSON *params = sb_object_at(entry, "params");
    cJSON *later = sb_array_at(entry, "later");
    for (const sb_param_info *param = op->params; param->name != NULL; param++) {
        describe_param(sb_object_at(params, param->name), param);
        if (param->later) {
            sb_append_string(later, param->name);
        }
    }
}

/* The members are those of Dtype in python/samebits/_bridge/abi.py. */
static void describe_dtype(cJSON *entry, sb_dtype dtype) {
    sb_set_int(entry, "number", dtype);
    sb_set_int(entry, "size", sb_dtype_size(dtype));
    sb_set_flag(entry, "is_float", sb_dtype_is_float(dtype));
    sb_set_int(entry, "dlpack", sb_dtypes[dtype].dlpack);
    sb_set_string(entry, "npy", sb_dtypes[dtype].npy);
    sb_set_string(entry, "torch", sb_dtypes[dtype].names[1]);
}

char *sb_describe_tables(void) {
    cJSON *tables = cJSON_CreateObject();
    for (const sb_op *const *op = sb_ops(); *op != NULL; op++) {
        describe_op(sb_object_at(sb_object_at(tables, "ops"), (*op)->name), *op);
    }
    for (sb_dtype dtype = 0; (int)dtype < SB_DTYPE_COUNT; dtype++) {
        describe_dtype(sb_object_at(sb_object_at(tables, "dtypes"), sb_dtype_name(dtype)), dtype);
    }
    char *text = sb_json_text(tables);
    cJSON_Delete(tables);
    return text;
}
