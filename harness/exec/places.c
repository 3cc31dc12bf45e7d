#include "harness/exec/places.h"

#include "harness/base/base.h"
#include "harness/device/arena.h"

#include <stdlib.h>

/* All the samples together take 1 / SHARE of the threshold's work, and there are about PARTS of
 * them. TILE is a usual size of a kernel's own tiles. */
enum { SHARE = 16, PARTS = 32, TILE = 128 };
/* Each tile of a tiling takes about 1 / TILE_SHARE of the threshold's work. */
enum { TILE_SHARE = 128 };

const sb_boundary sb_boundaries[SB_BOUNDARIES] = {{16}, {31, true}, {32, true}, {31}, {32}};

int64_t sb_sampling_threshold(void) {
    const char *text = getenv("SAMEBITS_SAMPLE_ABOVE");
    char *end;
    double given = strtod(text ? text : "", &end);
    return given >= 1 && *end == '\0' ? (int64_t)(given < 0x1p59 ? given : 0x1p59) : 1 << 27;
}

typedef struct {
    const sb_spec *whole;
    const sb_tensor *output;
    int64_t extent[SB_MAX_RANK]; /* of each slab */
    sb_part *parts;
    size_t count;
    int64_t work;
} choice;

static int64_t clamp(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
}

static void crop_around(const choice *c, const int64_t *centre, sb_part *part) {
    sb_slab slab = {0};
    for (int d = 0; d < c->output->rank; d++) {
        slab.size[d] = c->extent[d];
        slab.first[d] = clamp(centre[d] - slab.size[d] / 2, 0, c->output->shape[d] - slab.size[d]);
    }
    sb_crop(c->whole, &slab, part);
}

static int64_t work_of_slab(const choice *c) {
    sb_part part;
    crop_around(c, c->output->shape, &part);
    return sb_spec_size(&part.spec);
}

/* Doubles one dim after another until the budget is spent. The last dim doubles twice in each
 * round, since long rows touch the fewest pages. */
static void grow_slab(choice *c, int64_t budget) {
    int rank = c->output->rank;
    for (int d = 0; d < rank; d++) {
        c->extent[d] = 1;
    }
    int64_t least = work_of_slab(c);
    budget = least > budget ? least : budget;
    for (bool grew = rank > 0; grew;) {
        grew = false;
        for (int step = rank; step >= 0; step--) {
            int d = step < rank ? step : rank - 1;
            int64_t before = c->extent[d];
            c->extent[d] = clamp(2 * before, 1, c->output->shape[d]);
            c->extent[d] = work_of_slab(c) <= budget ? c->extent[d] : before;
            grew |= c->extent[d] > before;
        }
    }
}

static void add_part(choice *c, const int64_t *centre) {
    sb_part part;
    crop_around(c, centre, &part);
    for (size_t i = 0; i < c->count; i++) {
        if (memcmp(c->parts[i].origin, part.origin, sizeof part.origin) == 0 &&
            memcmp(c->parts[i].spec.shape, part.spec.shape, sizeof part.spec.shape) == 0) {
            return;
        }
    }
    c->parts = sb_grow(c->parts, c->count, sizeof part);
    c->parts[c->count++] = part;
    c->work += sb_spec_size(&part.spec);
}

/* Finds the tensor's element at this offset in memory, or the last one before it. Adds a part
 * around the output element that is the same fraction of the way along each dim. */
static void add_part_at_offset(choice *c, const sb_tensor *tensor, int64_t offset) {
    int64_t centre[SB_MAX_RANK] = {0};
    uint32_t done = 0;
    for (int step = 0; step < tensor->rank; step++) {
        int widest = -1;
        for (int d = 0; d < tensor->rank; d++) {
            if (!(done >> d & 1) && (widest < 0 || tensor->strides[d] > tensor->strides[widest])) {
                widest = d;
            }
        }
        done |= 1U << widest;
        int64_t stride = tensor->strides[widest];
        int64_t at = stride > 0 ? clamp(offset / stride, 0, tensor->shape[widest] - 1) : 0;
        offset -= at * stride;
        centre[widest] =
            (int64_t)((long double)at * c->output->shape[widest] / tensor->shape[widest]);
    }
    add_part(c, centre);
}

static void add_boundaries(choice *c, int least_power, int most_power) {
    for (int b = 0; b < SB_BOUNDARIES; b++) {
        bool wanted = sb_boundaries[b].power >= least_power && sb_boundaries[b].power <= most_power;
        for (int t = 0; wanted && t < c->whole->tensor_count; t++) {
            const sb_tensor *tensor = &c->whole->tensors[t];
            int64_t offset = sb_boundary_offset(sb_boundaries[b], tensor);
            if (offset < sb_tensor_span(tensor)) {
                add_part_at_offset(c, tensor, offset - 1);
                add_part_at_offset(c, tensor, offset);
            }
        }
    }
}

/* The number chooses among three kinds of place: anywhere, at the edge of a kernel's tile, or at an
 * extreme of each dim, which is its start, its end or the start of its last tile. */
static void add_random_part(choice *c, uint64_t number) {
    int64_t centre[SB_MAX_RANK];
    for (int d = 0; d < c->output->rank; d++) {
        int64_t size = c->output->shape[d];
        uint64_t bits = sb_mix(c->whole->seed, number * SB_MAX_RANK + (uint64_t)d);
        int64_t anywhere = (int64_t)((bits >> 8) % (uint64_t)size);
        int64_t tile = size > TILE ? TILE : TILE / 8;
        const int64_t ends[] = {0, size - 1, (size - 1) / tile * tile};
        const int64_t places[] = {anywhere, anywhere / tile * tile, ends[(bits & 0xFF) % 3]};
        centre[d] = places[number % 3];
    }
    add_part(c, centre);
}

size_t sb_choose_parts(const sb_spec *spec, int64_t threshold, sb_part **parts) {
    choice c = {spec, &spec->tensors[sb_first_output(spec)]};
    int64_t size = sb_spec_size(spec);
    bool much_work =
        spec->op->multiply_adds && spec->op->multiply_adds(spec) > 8 * (double)threshold;
    *parts = NULL;
    if ((size <= threshold && !much_work) || sb_element_count(c.output) == 0) {
        return 0;
    }
    int64_t budget = threshold / SHARE;
    grow_slab(&c, budget / PARTS);
    add_part(&c, (const int64_t[SB_MAX_RANK]){0});
    add_part(&c, c.output->shape);
    add_boundaries(&c, 31, 32);
    if (c.work < budget / 2) {
        add_boundaries(&c, 16, 16);
    }
    for (uint64_t i = 0; i < 4 * (uint64_t)PARTS && c.work < budget; i++) {
        add_random_part(&c, i);
    }
    if (c.work >= size) {
        free(c.parts);
        return 0;
    }
    *parts = c.parts;
    return c.count;
}

sb_tiling sb_choose_tiling(const sb_spec *spec, int64_t threshold) {
    int first = sb_first_output(spec);
    choice c = {spec, &spec->tensors[first]};
    grow_slab(&c, threshold / TILE_SHARE);
    /* An op may round a slab up, as to whole groups. A grid of that size repeats no work. */
    sb_part part;
    crop_around(&c, (const int64_t[SB_MAX_RANK]){0}, &part);
    sb_tiling tiling = {spec, .elements = 1, .count = 1};
    for (int d = 0; d < c.output->rank; d++) {
        tiling.extent[d] = part.spec.tensors[first].shape[d];
        tiling.elements *= tiling.extent[d];
        tiling.count *= (c.output->shape[d] + tiling.extent[d] - 1) / tiling.extent[d];
    }
    return tiling;
}

void sb_tile(const sb_tiling *tiling, int64_t number, sb_part *part) {
    const sb_tensor *output = &tiling->whole->tensors[sb_first_output(tiling->whole)];
    sb_slab slab = {0};
    for (int d = output->rank - 1; d >= 0; d--) {
        int64_t across = (output->shape[d] + tiling->extent[d] - 1) / tiling->extent[d];
        slab.first[d] = number % across * tiling->extent[d];
        slab.size[d] = clamp(output->shape[d] - slab.first[d], 1, tiling->extent[d]);
        number /= across;
    }
    sb_crop(tiling->whole, &slab, part);
}

/* Sets a bit for each element of the run. */
static void mark_run(void *context, int64_t first, int64_t in_part, int64_t count) {
    (void)in_part;
    uint64_t *bits = context;
    const int64_t end = first + count;
    for (int64_t word = first / 64; 64 * word < end; word++) {
        uint64_t mask = word == first / 64 ? UINT64_MAX << first % 64 : UINT64_MAX;
        mask &= word == end / 64 ? ~(UINT64_MAX << end % 64) : UINT64_MAX;
#pragma omp atomic
        bits[word] |= mask;
    }
}

int64_t sb_count_untiled(const sb_tiling *tiling) {
    const sb_spec *spec = tiling->whole;
    int64_t untiled = 0;
    for (int t = 0; t < spec->tensor_count; t++) {
        if (!sb_is_output(spec->tensors[t].role)) {
            continue;
        }
        const int64_t count = sb_element_count(&spec->tensors[t]);
        uint64_t *tiled = calloc((size_t)count / 64 + 1, sizeof *tiled);
        if (tiled == NULL) {
            return -1;
        }
#pragma omp parallel for schedule(static)
        for (int64_t number = 0; number < tiling->count; number++) {
            sb_part tile;
            sb_tile(tiling, number, &tile);
            sb_visit_part(spec, &tile, t, mark_run, tiled);
        }
        untiled += count;
        for (int64_t word = 0; word <= count / 64; word++) {
            untiled -= __builtin_popcountll(tiled[word]);
        }
        free(tiled);
    }
    return untiled;
}
