/* What the files that read, check and write the case format share. Other folders do not use it. */
#ifndef SB_CASE_FORMAT_H
#define SB_CASE_FORMAT_H

#include "harness/case/case.h"
#include "harness/case/json.h"
#include "reference/shape.h"

/* Words, by the value that they stand for, then NULL. */
extern const char *const sb_layout_words[];
extern const char *const sb_tier_words[];
extern const char *const sb_promise_words[]; /* by bit number */
/* Our word for another library's name of a dtype or a layout; any other word is given back. */
const char *sb_plain_word(const char *word);

/* How a fill is written. */
typedef struct {
    const char *name;
    const char *keys[2]; /* for sb_input's `a` and `b`; NULL if unused */
    double defaults[2];  /* NaN if the key is required */
} sb_fill_form;
extern const sb_fill_form sb_fill_forms[SB_FILL_VALUES];

/* The op that a node names, or NULL. */
const sb_op *sb_find_op(const cJSON *node);
/* The parameter with this name or alias, or -1. */
int sb_find_param(const sb_op *op, const char *name);

/* The steps of sb_case_resolve for one tensor, once the spec is resolved. */
bool sb_check_size(const sb_tensor *tensor, sb_message *why);
bool sb_place_tensor(sb_case *c, int tensor, sb_message *why);
bool sb_check_fill(const sb_case *c, int tensor, sb_message *why);
bool sb_check_override(const sb_case *c, int tensor, const sb_override *set, sb_message *why);
bool sb_check_results(const sb_case *c, int tensor, sb_message *why);

/* Whether a number can be stored: whole and in range, or not rounded to an infinity. */
bool sb_check_number(sb_dtype dtype, double value, sb_message *why);
/* Whether values of this shape fill the tensor: flat, or in its shape but for dims of size 1. */
bool sb_check_shape(const sb_tensor *tensor, const int64_t *shape, int rank, sb_message *why);

typedef struct {
    char text[24 * SB_MAX_RANK];
} sb_list_text;
/* "[1, 2, 3]", for messages. */
sb_list_text sb_list(const int64_t *values, int count);

/* The reading of one case. */
typedef struct {
    sb_case *c;
    const char *folder; /* where relative paths start */
    sb_input_errors *errors;
    bool resolved; /* shapes are known; until then only the form of things can be checked */
    bool own_seed;
} sb_reader;

/* Reads an object with no sweep into r->c, which is zero but for the default seed. It reports every
 * error that it can, and leaves the name NULL if there is none. Free the case either way. */
bool sb_read_case(sb_reader *r, const cJSON *object);

/* False unless this member of `params` is another library's parameter that the op lacks. Such a one
 * is passed over, or reported if its value would change the result. */
bool sb_read_foreign_param(sb_reader *r, const cJSON *node);

/* Reads the member `dtypes`, which may be NULL, before the spec is resolved. */
bool sb_read_dtypes(sb_reader *r, const cJSON *section);
/* Forgets those of a resolved spec's own dtypes that change nothing, so that they leave the case's
 * digest alone. */
void sb_drop_usual_dtypes(sb_spec *spec);

/* The members `inputs`, `strides`, `offset`, `expected` and `observed`; each may be NULL. */
typedef struct {
    const cJSON *inputs, *strides, *offset, *expected, *observed;
} sb_tensor_sections;
void sb_read_tensors(sb_reader *r, const sb_tensor_sections *sections);

/* Reads one integer, or a list of at most SB_MAX_RANK. `what` names it in messages. */
bool sb_read_integer(sb_reader *r, const cJSON *node, const char *what, sb_wide min, sb_wide max,
                     sb_wide *value);
bool sb_read_integers(sb_reader *r, const cJSON *node, const char *what, int64_t min,
                      int64_t values[SB_MAX_RANK], int *count);
bool sb_read_real(sb_reader *r, const cJSON *node, const char *what, double *value);
/* The place in `words` of the word that a node holds, or -1 after reporting it. */
int sb_read_word(sb_reader *r, const cJSON *node, const char *what, const char *const *words);
/* Reads a flat or nested list, or the .npy file that a node names, for the tensor. */
bool sb_read_inline(sb_reader *r, const cJSON *node, const sb_tensor *tensor, sb_dtype dtype,
                    sb_values *values);
bool sb_read_file(sb_reader *r, const cJSON *node, const sb_tensor *tensor, sb_dtype dtype,
                  sb_values *values);

/* The name of a case that has none. The seed counts only if it is the case's own. */
char *sb_default_name(const sb_case *c, bool own_seed);

#endif
