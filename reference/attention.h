/* The definition of attention and its gradients. */
#ifndef SB_REFERENCE_ATTENTION_H
#define SB_REFERENCE_ATTENTION_H

#include "reference/estimate.h"

enum { SB_Q, SB_K, SB_V, SB_BIAS, SB_ATTENTION_Y, SB_LSE };
enum { SB_ATTENTION_DY = SB_BIAS + 1, SB_DQ = SB_ATTENTION_DY + 3, SB_DK, SB_DV };
enum { SB_KV_LEN, SB_KV_HEADS, SB_CAUSAL, SB_SCALE, SB_HAS_BIAS };

/* What is computed. The models of mistakes change it before they evaluate it. */
typedef struct {
    int64_t heads, kv_heads, length, kv_len, width;
    int64_t reach; /* query i sees key j if j <= i + reach */
    double scale;
    double bias_scale; /* 0 with no bias */

    /* Only a mistake sets these. */
    int64_t keys_dropped;   /* from the end */
    int64_t keys_added;     /* zeros, after the end */
    bool heads_interleaved; /* head h uses kv head h % kv_heads */
    bool last_head_only;    /* gives dk and dv */
    bool no_row_term;
} sb_attention;

sb_attention sb_attention_of(const sb_spec *spec);
/* Fills the truths of the forward or the backward op. False if memory ran out. */
bool sb_evaluate_attention(sb_eval *eval, const sb_attention *attention);

#endif
