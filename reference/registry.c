/* The list of ops, and the rules that a descriptor must keep to join it. */
#include "reference/ops.h"
#include "reference/shape.h"

#include <ctype.h>
#include <stdlib.h>

#define ADDRESS(name) &sb_##name##_op,
static const sb_op *const built_in[] = {SB_BUILT_IN_OPS(ADDRESS) NULL};
static const sb_op **extended; /* NULL until an op is registered */

const sb_op *const *sb_ops(void) {
    return extended != NULL ? extended : built_in;
}

const sb_op *sb_op_named(const char *name) {
    const sb_op *const *op = sb_ops();
    while (*op != NULL && strcmp((*op)->name, name) != 0) {
        op++;
    }
    return *op;
}

/* A Python kernel is named OP__VARIANT, so a name cannot hold two underscores in a row. */
static bool is_name(const char *name) {
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) || name[length] == '_') {
        length++;
    }
    return isalpha((unsigned char)name[0]) && name[length] == '\0' && strstr(name, "__") == NULL;
}

/* Case files may spell a name in any case, and with or without its underscores. */
static bool spelt_alike(const char *a, const char *b) {
    for (;; a++, b++) {
        a += strspn(a, "_");
        b += strspn(b, "_");
        if (*a == '\0' || tolower((unsigned char)*a) != tolower((unsigned char)*b)) {
            return *a == '\0' && *b == '\0';
        }
    }
}

static bool fallback_is_a_word(const sb_param_info *info) {
    int count = 0;
    while (info->words != NULL && info->words[count] != NULL) {
        count++;
    }
    return info->fallback >= 0 && info->fallback < count;
}

/* These give what is wrong with one parameter or tensor, or NULL. */
static const char *param_fault(const sb_op *op, int p) {
    const sb_param_info *info = &op->params[p];
    if (p == SB_MAX_PARAMS) {
        return "is one more than an op may have";
    }
    for (int other = 0; other < p; other++) {
        if (spelt_alike(info->name, op->params[other].name)) {
            return "is listed twice";
        }
    }
    if (!is_name(info->name) || info->doc == NULL || (unsigned)info->kind > SB_PARAM_WORD) {
        return "needs a plain name, a kind and a description";
    }
    if (info->kind == SB_PARAM_WORD && !fallback_is_a_word(info)) {
        return "needs a list of words that includes its default";
    }
    if (info->later && info->default_doc == NULL) {
        return "is a later one, so it needs a default";
    }
    return p > 0 && op->params[p - 1].later && !info->later ? "must come before the later ones"
                                                            : NULL;
}

static bool has_role(const sb_op *op, const char *name, sb_role role) {
    int t = op != NULL && name != NULL ? sb_op_tensor(op, name) : -1;
    return t >= 0 && op->tensors[t].role == role;
}

/* Tensors are listed in ascending order of this number. */
static int place_of(const sb_op *op, const sb_tensor_info *info) {
    if (info->brought_by != NULL) {
        return SB_OUTPUT + 1 + sb_op_param(op, info->brought_by);
    }
    return sb_is_output(info->role) ? SB_OUTPUT : (int)info->role;
}

static const char *tensor_fault(const sb_op *op, int t) {
    const sb_tensor_info *info = &op->tensors[t];
    if (t == SB_MAX_TENSORS) {
        return "is one more than an op may have";
    }
    for (const sb_tensor_info *other = op->tensors; other < info; other++) {
        if (spelt_alike(info->name, other->name)) {
            return "is listed twice";
        }
        if (info->shares && other->shares && strcmp(info->shares, other->shares) == 0) {
            return "shares an input that another output shares";
        }
    }
    if (!is_name(info->name) || info->doc == NULL || (unsigned)info->role > SB_OPTIONAL_OUTPUT ||
        (unsigned)info->content > SB_MASK) {
        return "needs a plain name, a role, a content and a description";
    }
    int param = info->brought_by != NULL ? sb_op_param(op, info->brought_by) : -1;
    if (info->brought_by != NULL && (param < 0 || !op->params[param].later)) {
        return "must be brought by a later parameter";
    }
    if (t == 0 ? place_of(op, info) != SB_INPUT : place_of(op, info) < place_of(op, info - 1)) {
        return "is out of order; list inputs, saved tensors, outputs, and then later tensors";
    }
    if (info->shares != NULL &&
        (info->role != SB_OUTPUT || !has_role(op, info->shares, SB_INPUT))) {
        return "can share memory only if it is an output that is not optional, and with an input";
    }
    if (info->independent_of != NULL && !has_role(op, info->independent_of, SB_INPUT)) {
        return "can be independent only of an input";
    }
    if (info->role == SB_SAVED && !has_role(op->forward, info->name, SB_OUTPUT) &&
        !has_role(op->forward, info->name, SB_OPTIONAL_OUTPUT)) {
        return "is saved, so it must be an output of the forward op";
    }
    return NULL;
}

static bool fits_forward(const sb_op *op) {
    bool fits = sb_op_named(op->forward->name) == op->forward;
    for (const sb_tensor_info *info = op->forward->tensors; fits && info->name != NULL; info++) {
        fits = info->role != SB_INPUT || has_role(op, info->name, SB_INPUT);
    }
    int p = 0;
    for (; fits && op->forward->params[p].name != NULL; p++) {
        fits = sb_op_param(op, op->forward->params[p].name) == p;
    }
    return fits && op->params[p].name == NULL;
}

static bool fits_randomness(const sb_op *op) {
    const sb_randomness *r = op->randomness;
    bool probed =
        has_role(op, r->probe_input, SB_INPUT) && has_role(op, r->probe_output, SB_OUTPUT);
    return r->rate != NULL && sb_op_param(op, r->rate) >= 0 && r->offset != NULL &&
           sb_op_param(op, r->offset) >= 0 && r->mask != NULL && sb_op_tensor(op, r->mask) >= 0 &&
           (probed || (r->probe_input == NULL && r->probe_output == NULL));
}

static bool check_sizes(const sb_op *op, sb_message *why) {
    for (const char *const *size = op->sizes; size != NULL && *size != NULL; size++) {
        if (!is_name(*size)) {
            return SB_REFUSE(why, "%s: the size %s needs a plain name", op->name, *size);
        }
        for (const char *const *other = op->sizes; other < size; other++) {
            if (spelt_alike(*size, *other)) {
                return SB_REFUSE(why,
                                 "%s: a case cannot tell the sizes %s and %s apart; rename one",
                                 op->name, *other, *size);
            }
        }
    }
    return true;
}

bool sb_check_op(const sb_op *op, sb_message *why) {
    if (op->name == NULL || !is_name(op->name)) {
        return SB_REFUSE(why, "an op's name must be a letter, and then letters, digits and single "
                              "underscores");
    }
    if (!op->doc || !op->tensors || !op->params || !op->resolve || !op->evaluate) {
        return SB_REFUSE(why,
                         "%s needs a description, tensors, parameters, a shape rule and a "
                         "definition",
                         op->name);
    }
    for (int p = 0; op->params[p].name != NULL; p++) {
        const char *fault = param_fault(op, p);
        if (fault != NULL) {
            return SB_REFUSE(why, "%s: the parameter %s %s", op->name, op->params[p].name, fault);
        }
    }
    if (!check_sizes(op, why)) {
        return false;
    }
    bool has_output = false;
    for (int t = 0; op->tensors[t].name != NULL; t++) {
        const char *fault = tensor_fault(op, t);
        if (fault != NULL) {
            return SB_REFUSE(why, "%s: the tensor %s %s", op->name, op->tensors[t].name, fault);
        }
        has_output |= op->tensors[t].role == SB_OUTPUT && op->tensors[t].brought_by == NULL;
    }
    if (op->forward != NULL && !fits_forward(op)) {
        return SB_REFUSE(
            why, "%s needs the inputs and parameters of a forward op that is registered", op->name);
    }
    if (op->randomness != NULL && !fits_randomness(op)) {
        return SB_REFUSE(why, "%s: its randomness names a parameter or tensor that it lacks",
                         op->name);
    }
    return has_output || SB_REFUSE(why, "%s needs an output that is always there", op->name);
}

bool sb_register_op(const sb_op *op, sb_message *why) {
    if (!sb_check_op(op, why)) {
        return false;
    }
    size_t count = 0;
    for (; sb_ops()[count] != NULL; count++) {
        if (spelt_alike(op->name, sb_ops()[count]->name)) {
            return SB_REFUSE(why, "%s: the name is taken by the op %s; choose another", op->name,
                             sb_ops()[count]->name);
        }
    }
    const sb_op **longer = calloc(count + 2, sizeof(sb_op *));
    if (longer == NULL) {
        return SB_REFUSE(why, "%s: out of memory", op->name);
    }
    memcpy(longer, sb_ops(), count * sizeof(sb_op *));
    longer[count] = op;
    free(extended);
    extended = longer;
    return true;
}

void sb_unregister_op(const sb_op *op) {
    const sb_op **kept = extended;
    for (const sb_op **at = extended; at != NULL && *at != NULL; at++) {
        if (*at != op) {
            *kept++ = *at;
        }
    }
    if (kept != NULL) {
        *kept = NULL;
    }
}
