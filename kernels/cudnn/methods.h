/* The kernels that the backend can name in advance. */
#ifndef SB_CUDNN_METHODS_H
#define SB_CUDNN_METHODS_H

#include "kernels/cudnn/families.h"

enum {
    SB_NEWER = 1,    /* in the smoke tier only if `newer_methods_from`, in backend.c, says so */
    SB_COMPILES = 2, /* never in the smoke tier: cuDNN compiles a kernel for most cases */
    SB_ENGINES = 4   /* from the full tier up, each engine for this graph is a variant too */
};

typedef struct {
    const char *op;
    const char *variant;
    unsigned traits;
    int mode;
    sb_translator *translate; /* one of these two */
    sb_graph_translator *describe;
    const char *mode_name;
    bool (*adds_something)(const sb_problem *problem); /* if set, it is offered only then */
} sb_method;

/* Ends with a NULL op. */
extern const sb_method sb_methods[];

#endif
