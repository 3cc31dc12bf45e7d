#include "harness/exec/tiles.h"

#include "harness/exec/sample.h"
#include "reference/rows.h"
#include "reference/whole.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* These divide the threshold to limit the work on the wrong tiles that the truth keeps, and the
 * number of their elements. */
enum { KEPT_WORK_SHARE = 2, KEPT_ELEMENTS_SHARE = 32 };

/* An element has two limits: its bound, and the outlier test's on random inputs. */
enum { BOUND, OUTLIER, LIMITS };

enum { WRONG = 1, WORST = 2 };

typedef struct {
    double share;
    int64_t tile;
} record;

typedef struct {
    const sb_fixture *fixture;
    const sb_large_outputs *outputs;
    uint8_t *flags; /* by tile */
    record worst[SB_MAX_TENSORS][LIMITS];
} review;

/* The earlier tile wins a tie, so the number of threads changes nothing. */
static void note_share(record *worst, double share, int64_t tile) {
#pragma omp critical(sb_worst_tile)
    if (share > worst->share || (share == worst->share && tile < worst->tile)) {
        *worst = (record){share, tile};
    }
}

static void judge_box(review *r, int64_t tile, const sb_eval *truth, int t, const sb_array *box) {
    const sb_standard standard = r->outputs->standard;
    const double share = sb_compare(truth, t, box, standard).share;
    note_share(&r->worst[t][BOUND], share, tile);
    if (share > 1) {
        r->flags[tile] = WRONG;
    } else if (standard.kind == SB_TYPICAL && sb_has_scatter(&truth->truth[t])) {
        const sb_whole whole = sb_compare_whole(truth, t, box, standard);
        note_share(&r->worst[t][OUTLIER], whole.shares[SB_OUTLIER], tile);
    }
}

/* False if memory ran out. */
static bool judge_tile(review *r, int64_t tile) {
    sb_part part;
    sb_part_truth truth;
    sb_tile(&r->fixture->tiling, tile, &part);
    bool ok = sb_evaluate_part(r->fixture, &part, &truth);
    const sb_arrays *const extremes[] = {r->outputs->low, r->outputs->high};
    for (int e = 0; e < 1 + (extremes[0] != extremes[1]); e++) {
        for (int t = 0; t < part.spec.tensor_count && ok; t++) {
            sb_array box = {0};
            if (extremes[e]->at[t].data != NULL) {
                ok = sb_sample_array(r->fixture, &part, t, &extremes[e]->at[t], &box);
            }
            if (box.data != NULL) {
                judge_box(r, tile, &truth.eval, t, &box);
            }
            sb_array_free(&box);
        }
    }
    sb_part_truth_free(&truth);
    return ok;
}

/* Chooses each output's worst tiles, and as many of the first wrong ones as the limits allow. */
static void choose_kept(review *r, sb_kept_tiles *kept) {
    const sb_tiling *tiling = &r->fixture->tiling;
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        for (int k = 0; k < LIMITS; k++) {
            r->flags[r->worst[t][k].tile] |= r->worst[t][k].share > 0 ? WORST : 0;
        }
    }
    sb_part first;
    sb_tile(tiling, 0, &first);
    const int64_t threshold = sb_sampling_threshold();
    const int64_t most = sb_least(threshold / KEPT_WORK_SHARE / sb_spec_size(&first.spec),
                                  threshold / KEPT_ELEMENTS_SHARE / tiling->elements);
    kept->has_every_error = true;
    for (int64_t tile = 0; tile < tiling->count; tile++) {
        if (r->flags[tile] & WORST || (r->flags[tile] == WRONG && (int64_t)kept->count < most)) {
            kept->numbers = sb_grow(kept->numbers, kept->count, sizeof *kept->numbers);
            kept->numbers[kept->count++] = tile;
        } else if (r->flags[tile] == WRONG) {
            kept->has_every_error = false;
        }
    }
}

/* False if memory ran out. */
static bool judge_all(const sb_fixture *fixture, const sb_large_outputs *outputs,
                      sb_kept_tiles *kept) {
    const int64_t count = fixture->tiling.count;
    review r = {fixture, outputs, sb_calloc((size_t)count, 1)};
    bool ok = true;
    /* With few tiles, the threads are better used within each. */
#pragma omp parallel for schedule(dynamic) reduction(&& : ok) if (count >= sb_thread_count())
    for (int64_t tile = 0; tile < count; tile++) {
        ok = ok && judge_tile(&r, tile);
    }
    if (ok) {
        choose_kept(&r, kept);
    }
    free(r.flags);
    return ok;
}

/* A digest of the digests of its pieces, which every thread can work on. */
static sb_digest digest_in_pieces(const sb_array *array) {
    enum { PIECES = 64 };
    sb_digest pieces[PIECES];
    const size_t bytes = sb_array_bytes(array);
#pragma omp parallel for schedule(dynamic) if (array->count >= SB_PARALLEL_WORK)
    for (size_t i = 0; i < PIECES; i++) {
        const size_t first = bytes * i / PIECES;
        pieces[i] =
            sb_digest_of((const char *)array->data + first, bytes * (i + 1) / PIECES - first);
    }
    return sb_digest_of(pieces, sizeof pieces);
}

/* Covers all that decides which tiles are kept. */
static sb_digest key_of(const sb_large_outputs *outputs) {
    const sb_standard *s = &outputs->standard;
    sb_text text = {0};
    sb_text_add(&text, "%d %d %" PRIu32 " %d", s->accumulator, s->kind, s->precision, s->stepwise);
    for (int t = 0; t < SB_MAX_TENSORS; t++) {
        if (outputs->low->at[t].data != NULL) {
            sb_text_add(&text, " %d:%s", t, digest_in_pieces(&outputs->low->at[t]).hex);
        }
        if (outputs->high != outputs->low && outputs->high->at[t].data != NULL) {
            sb_text_add(&text, "-%s", digest_in_pieces(&outputs->high->at[t]).hex);
        }
    }
    const sb_digest key = sb_digest_of(sb_text_view(&text), text.length);
    sb_text_free(&text);
    return key;
}

/* Outputs with the same bits as earlier ones are not judged again. False if memory ran out. */
static bool find_kept(sb_fixture *fixture, const sb_large_outputs *outputs, sb_kept_tiles *kept) {
    *kept = (sb_kept_tiles){key_of(outputs)};
    for (size_t i = 0; i < fixture->judged_count; i++) {
        if (strcmp(fixture->judged[i].key.hex, kept->key.hex) == 0) {
            *kept = fixture->judged[i];
            return true;
        }
    }
    if (!judge_all(fixture, outputs, kept)) {
        return false;
    }
    fixture->judged = sb_grow(fixture->judged, fixture->judged_count, sizeof *kept);
    fixture->judged[fixture->judged_count++] = *kept;
    return true;
}

static sb_status choose_tiles(sb_fixture *fixture, sb_message *why) {
    sb_tiling tiling = sb_choose_tiling(&fixture->c.spec, sb_sampling_threshold());
    int64_t untiled = sb_count_untiled(&tiling);
    if (untiled < 0) {
        return sb_no_memory(why, "the reference");
    }
    if (untiled > 0) {
        return sb_say(why, SB_UNSUPPORTED,
                      "%" PRId64 " elements of this large case lie in none of its parts, so they "
                      "cannot be judged; SAMEBITS_SAMPLE_ABOVE=1e18 has it judged whole",
                      untiled);
    }
    fixture->tiling = tiling;
    return SB_OK;
}

sb_status sb_judge_tiles(sb_fixture *fixture, const sb_large_outputs *outputs, sb_message *why) {
    sb_fixture_stop_clock(fixture, true);
    sb_status status = fixture->tiling.count > 0 ? SB_OK : choose_tiles(fixture, why);
    sb_kept_tiles kept;
    if (status == SB_OK && !(find_kept(fixture, outputs, &kept) && sb_keep_tiles(fixture, &kept))) {
        status = sb_no_truth(&fixture->c.spec, why);
    }
    sb_fixture_stop_clock(fixture, false);
    return status;
}
