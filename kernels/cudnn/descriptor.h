/* The graph API's descriptors, through scripts. The macros take cuDNN's names without their common
 * beginnings. */
#ifndef SB_CUDNN_DESCRIPTOR_H
#define SB_CUDNN_DESCRIPTOR_H

#include "kernels/cudnn/script.h"

sb_arg sb_backend_descriptor(sb_script *script, sb_arg type, const char *name);
#define SB_BACKEND(script, TYPE, name)                                                             \
    sb_backend_descriptor(script, SB_ENUM(CUDNN_BACKEND_##TYPE##_DESCRIPTOR), name)

/* Sets an attribute to `count` values of a type such as INT64. */
void sb_set_attribute(sb_script *script, sb_arg descriptor, sb_arg attribute, sb_arg type,
                      const sb_arg *values, int count);
#define SB_SET_LIST(script, descriptor, ATTRIBUTE, TYPE, values, count)                            \
    sb_set_attribute(script, descriptor, SB_ENUM(CUDNN_ATTR_##ATTRIBUTE),                          \
                     SB_ENUM(CUDNN_TYPE_##TYPE), values, count)
#define SB_SET_VALUE(script, descriptor, ATTRIBUTE, TYPE, value)                                   \
    SB_SET_LIST(script, descriptor, ATTRIBUTE, TYPE, (sb_arg[]){value}, 1)
/* Sets an attribute to another descriptor. */
#define SB_SET(script, descriptor, ATTRIBUTE, other)                                               \
    SB_SET_VALUE(script, descriptor, ATTRIBUTE, BACKEND_DESCRIPTOR, other)
/* The same, for an attribute that is given as an SB_ENUM. */
void sb_link(sb_script *script, sb_arg descriptor, sb_arg attribute, sb_arg other);

/* Sets an attribute to at most SB_MAX_RANK integers. */
void sb_set_integers(sb_script *script, sb_arg descriptor, sb_arg attribute, const int64_t *values,
                     int count);
#define SB_SET_INTEGERS(script, descriptor, ATTRIBUTE, values, count)                              \
    sb_set_integers(script, descriptor, SB_ENUM(CUDNN_ATTR_##ATTRIBUTE), values, count)

/* Reads up to `limit` values. `count` is an int64_t's address, or NULL. */
#define SB_GET(script, descriptor, ATTRIBUTE, TYPE, limit, count, values)                          \
    SB_CALL(script, cudnnBackendGetAttribute, descriptor, SB_ENUM(CUDNN_ATTR_##ATTRIBUTE),         \
            SB_ENUM(CUDNN_TYPE_##TYPE), SB_INT(limit), SB_POINTER(count), values)

/* Empty descriptors for cuDNN to fill, and the array that holds them. */
sb_arg sb_blanks(sb_script *query, sb_arg type, sb_arg *items, int count);
#define SB_BLANKS(query, TYPE, items, count)                                                       \
    sb_blanks(query, SB_ENUM(CUDNN_BACKEND_##TYPE##_DESCRIPTOR), items, count)

/* Questions to cuDNN go in scripts of their own, so that they stay out of reproducers. This
 * releases one, which may be NULL if memory ran out, and gives its outcome. */
sb_status sb_end_query(sb_script *query, sb_message *why);

#endif
