/* The adjacent-pairs tree, on the host: to sum n terms, split them at the largest power of two
 * below n, sum each side the same way, and add the two.
 *
 * Every aligned power-of-two block of terms is a subtree, so a parallel kernel may divide the work
 * at any such boundary. Adding -0 changes nothing, so it may also pad with -0 to a power of two. */
#ifndef SAMEBITS_COMMON_TREE_H
#define SAMEBITS_COMMON_TREE_H

#include "kernels/common/real.h"

/* A sum in progress. Start it with `count` 0; the rest need not be initialised. */
typedef struct {
    uint64_t count;
    sb_real subtree[64]; /* where bit k of count is set: a finished subtree of 2^k terms */
} sb_tree;

static inline void sb_tree_add(sb_tree *tree, sb_real term) {
    int level = 0;
    for (; tree->count >> level & 1; level++) {
        term = tree->subtree[level] + term;
    }
    tree->subtree[level] = term;
    tree->count++;
}

/* The sum of the terms so far; +0 if there are none. */
static inline sb_real sb_tree_total(const sb_tree *tree) {
    sb_real total = tree->count ? (sb_real)-0.0 : 0;
    for (int level = 0; level < 64 && tree->count >> level; level++) {
        if (tree->count >> level & 1) {
            total = tree->subtree[level] + total;
        }
    }
    return total;
}

static inline sb_real sb_tree_sum(const sb_real *terms, int64_t count) {
    sb_tree tree;
    tree.count = 0;
    for (int64_t i = 0; i < count; i++) {
        sb_tree_add(&tree, terms[i]);
    }
    return sb_tree_total(&tree);
}

#endif
