/* Inputs that a caller holds in memory, and the related inputs that can safely be made from them.
 *
 * Nothing says which values such an input may have. It could hold labels, lengths, probabilities or
 * a table of cosines. So related inputs come from its own values, and only where those look like
 * independent draws, or like a weight that has not been trained. Integers never change. */
#ifndef SB_CASE_SUPPLIED_H
#define SB_CASE_SUPPLIED_H

#include "harness/case/case.h"

/* What an input's values look like. Each of the last two allows all that the one before it does. */
typedef enum {
    SB_STRUCTURED, /* they have a pattern that a kernel may rely on, so they stay as they are */
    SB_NEUTRAL,    /* a weight of ones or a bias of zeros, which would hide its own misuse */
    SB_SHUFFLED,   /* they are in no order, so they may be reversed */
    SB_CENTRED,    /* they also lie around 0, so they may be made smaller */
    SB_UNBOUNDED   /* they also thin out as normal draws do, so they may be made larger */
} sb_look;

struct sb_supplied {
    /* The caller sets these, and keeps ownership of the arrays. */
    sb_arrays inputs; /* an input that is absent here is generated as in any case */
    uint64_t seed;    /* a case with this seed gets the inputs as they are */
    bool has_reference;
    bool tied; /* some input may have been computed from another, so none may change */

    /* Set by sb_study_supplied. */
    sb_look looks[SB_MAX_TENSORS];
    double largest[SB_MAX_TENSORS]; /* the largest magnitude in a sample */
};

void sb_study_supplied(sb_supplied *supplied, const sb_spec *spec);

static inline bool sb_is_supplied(const sb_case *c, int tensor) {
    return c->supplied != NULL && c->supplied->inputs.at[tensor].data != NULL;
}

/* Whether another seed gives this input other values. */
static inline bool sb_input_can_change(const sb_case *c, int tensor) {
    return !sb_is_supplied(c, tensor) || c->supplied->looks[tensor] != SB_STRUCTURED;
}

static inline bool sb_any_input_can_change(const sb_case *c) {
    bool any = false;
    for (int t = 0; t < c->spec.tensor_count; t++) {
        any |= c->spec.tensors[t].role == SB_INPUT && sb_input_can_change(c, t);
    }
    return any;
}

/* Without a reference, a case's truth says nothing about any element. */
static inline bool sb_has_reference(const sb_case *c) {
    return c->supplied == NULL || c->supplied->has_reference;
}

/* sb_generate_input for a supplied input. A larger shape gets the values over and over. */
bool sb_draw_supplied(const sb_case *c, int tensor, sb_array *array);

/* Multiplies every element of a floating-point array. */
void sb_scale_array(sb_array *array, double factor);

/* Gives the supplied inputs of a case with another batch size the layout that they have in `whole`,
 * since a kernel may be written for that layout alone. Resolve the case afterwards. False if the
 * rows would overlap. */
bool sb_keep_layout(sb_case *part, const sb_case *whole);

#endif
