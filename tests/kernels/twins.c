#include "tests/kernels/twins.h"

#include "reference/op.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <math.h>
#include <samebits/philox.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { DTYPES = 0xF, LAYOUTS = 0x1FF0, FILLS = 0x6000, MAX_VARIANTS = 8 };

/* Under ASan a buffer ends with its last element, so that reading past it is caught too. */
#ifdef __SANITIZE_ADDRESS__
enum { GUARD_BYTES = 0 };
#else
enum { GUARD_BYTES = 256 };
#endif

typedef struct {
    sb_kernel_sink sink;
    const char *op;
    sb_kernel kernels[MAX_VARIANTS];
    int count;
} kernel_list;

/* One point of a sweep. */
typedef struct {
    sb_spec spec;
    int64_t offsets[SB_MAX_TENSORS];
    sb_array arrays[SB_MAX_TENSORS]; /* inputs, saved tensors, and what `cpu` gave */
    char label[256];
} trial;

typedef struct {
    unsigned char *base;
    size_t bytes;
    bool sparse; /* mapped, and touched only where the elements are */
} buffer;

static int emulated_device;

void sb_twins_use_small_gpu(void) {
    emulated_device = 1;
}

static void add_kernel(sb_kernel_sink *sink, const sb_kernel *kernel, size_t size) {
    kernel_list *list = (kernel_list *)sink;
    if (size == sizeof *kernel && strcmp(kernel->op, list->op) == 0) {
        cr_assert_lt(list->count, MAX_VARIANTS);
        list->kernels[list->count++] = *kernel;
    }
}

static void ignore_fact(void *recorder, const char *key, const char *value) {
    (void)recorder, (void)key, (void)value;
}

static kernel_list kernels_of(const char *module, const char *op) {
    void *library = dlopen(module, RTLD_NOW);
    cr_assert_not_null(library, "%s", dlerror());
    const sb_backend *(*entry)(void) = NULL;
    *(void **)&entry = dlsym(library, "samebits_backend");
    const sb_backend *backend = entry();
    sb_setup setup = {.size = sizeof setup, .device = emulated_device, .record = ignore_fact};
    sb_message why;
    cr_assert(!backend->open || backend->open(&setup, &why) == SB_OK, "%s", why.text);
    kernel_list list = {.sink = {add_kernel}, .op = op};
    backend->list(NULL, &list.sink);
    cr_assert_gt(list.count, 0, "%s has no kernel for %s", module, op);
    return list;
}

static int parse_list(const char *text, int64_t *ints) {
    int count = 0;
    for (char *end = NULL; count < SB_MAX_RANK; text = end + 1) {
        ints[count] = (int64_t)strtoull(text, &end, 0);
        count += end != text;
        if (*end != ',') {
            break;
        }
    }
    return count;
}

static sb_spec parse_problem(const char *op, const char *problem) {
    sb_spec spec = {.op = sb_op_named(op), .seed = 0x0123456789ABCDEF};
    cr_assert_not_null(spec.op, "no op %s", op);
    spec.rank = parse_list(problem, spec.shape);
    char name[32];
    char value[64];
    for (const char *at = strchr(problem, ' '); at; at = strchr(at + 1, ' ')) {
        cr_assert_eq(sscanf(at, " %31[^=]=%63s", name, value), 2, "cannot read %s", at);
        int p = sb_op_param(spec.op, name);
        cr_assert_geq(p, 0, "%s has no parameter %s", op, name);
        sb_param *param = &spec.params[p];
        param->count = parse_list(value, param->ints);
        param->real = strtod(value, NULL);
        for (const char *const *word = spec.op->params[p].words; word && *word; word++) {
            param->word = strcmp(*word, value) == 0 ? *word : param->word;
        }
        spec.given |= 1U << p;
    }
    return spec;
}

static double special_value(uint32_t choice, sb_dtype dtype) {
    static const double largest[] = {0x1.fffffep127, 0x1.fffffffffffffp1023, 65504, 0x1.fep127};
    static const double smallest[] = {0x1p-149, 0x1p-1074, 0x1p-24, 0x1p-133};
    const double values[] = {NAN, INFINITY, largest[dtype], 3 * smallest[dtype], 0, 0, 1, 1};
    return values[choice / 2 % 8] * (choice % 2 ? -1 : 1);
}

static void fill_input(trial *t, int tensor, unsigned fill) {
    sb_array *array = &t->arrays[tensor];
    const sb_tensor_facts *facts = &t->spec.facts[tensor];
    for (int64_t i = 0; i < array->count; i++) {
        const sb_philox_block r = sb_philox(tensor, 0, i);
        double value = ldexp((int32_t)r.word[0] + r.word[1] * 0x1p-32, -29 - (int)(r.word[2] % 4));
        /* Stretches of 64 elements take turns, so that one NaN does not hide everything else. */
        const uint32_t stretch = sb_philox(tensor, 1, i / 64).word[0];
        if (array->dtype == SB_I64) {
            bool other = facts->has_also_valid && (r.word[1] % 8 == 0 || facts->index_limit == 0);
            value = (double)(other ? facts->also_valid : r.word[0] % facts->index_limit);
        } else if (fill == SB_TWINS_SPECIAL && stretch % 4 == 0) {
            value = special_value(r.word[3], array->dtype);
        } else if (fill == SB_TWINS_SPECIAL) {
            value = stretch % 4 == 1 ? special_value(stretch / 4, array->dtype) : trunc(value);
        }
        sb_put(array, i, facts->positive && fill == SB_TWINS_REAL ? fabs(value) : value);
    }
}

static void lay_out(trial *t, int index, unsigned layout) {
    sb_tensor *tensor = &t->spec.tensors[index];
    const int rank = tensor->rank;
    int64_t step = layout == SB_TWINS_GAPS && index % 2 ? 2 : 1;
    int outermost = -1;
    for (int i = 0; i < rank; i++) {
        int d = layout == SB_TWINS_COLUMN_MAJOR ? i : rank - 1 - i;
        if (layout == SB_TWINS_CHANNELS_LAST && i < rank - 1) {
            d = i == 0 ? 1 : rank - i;
        }
        tensor->strides[d] = step;
        step = step * tensor->shape[d] + (layout == SB_TWINS_GAPS ? 4 - i % 2 : 0);
        outermost = tensor->shape[d] > 1 ? d : outermost;
    }
    if (layout == SB_TWINS_FAR && outermost >= 0) {
        tensor->strides[outermost] += (1LL << 32) / (tensor->shape[outermost] - 1) / 16 * 16 + 16;
    }
    if (layout == SB_TWINS_REPEATED && tensor->role == SB_INPUT && rank > 0) {
        tensor->strides[index % rank] = 0;
    }
    t->offsets[index] = layout == SB_TWINS_UNALIGNED ? 1 + index % 3 : 0;
    const int64_t bytes = t->offsets[index] * sb_dtype_size(tensor->dtype);
    tensor->alignment = bytes ? (uint32_t)(bytes & -bytes) : 256;
}

static buffer new_buffer(size_t bytes, int poison) {
    buffer b = {.bytes = bytes + GUARD_BYTES, .sparse = bytes > 1U << 30};
    if (b.sparse) {
        b.base = mmap(NULL, b.bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        cr_assert_neq(b.base, MAP_FAILED);
        madvise(b.base, b.bytes, MADV_NOHUGEPAGE);
    } else {
        cr_assert_eq(posix_memalign((void **)&b.base, 256, b.bytes), 0);
        memset(b.base, poison, b.bytes);
    }
    return b;
}

/* Takes a tensor's content out of its buffer, checks that the rest is untouched, and frees it. */
static sb_array take_tensor(const trial *t, int index, buffer b, void *data, int poison) {
    const sb_tensor *tensor = &t->spec.tensors[index];
    sb_array got;
    sb_array blank;
    cr_assert(sb_array_init(&got, tensor, tensor->dtype));
    cr_assert(sb_array_init(&blank, tensor, tensor->dtype));
    sb_array_gather(&got, tensor, data);
    memset(blank.data, poison, sb_array_bytes(&blank));
    sb_array_scatter(&blank, tensor, data);
    sb_array_free(&blank);
    if (b.sparse) {
        munmap(b.base, b.bytes);
        return got;
    }
    for (size_t i = 0; i < b.bytes; i++) {
        if (b.base[i] != poison) {
            cr_assert_fail("%s: a stray write at byte %zu of %s", t->label, i, tensor->name);
        }
    }
    free(b.base);
    return got;
}

/* The first kernel to give an output sets t->arrays; every later one has to match it. */
static void keep_or_compare(trial *t, int index, sb_array got, const sb_kernel *kernel) {
    sb_array *want = &t->arrays[index];
    if (!want->data) {
        *want = got;
        return;
    }
    for (int64_t i = 0; i < got.count; i++) {
        if (sb_array_bits(&got, i) != sb_array_bits(want, i)) {
            cr_assert_fail(
                "%s: %s gave %s[%" PRId64 "] = %a (0x%" PRIx64 "), not %a (0x%" PRIx64 ")",
                t->label, kernel->variant, t->spec.tensors[index].name, i, sb_at(&got, i),
                sb_array_bits(&got, i), sb_at(want, i), sb_array_bits(want, i));
        }
    }
    sb_array_free(&got);
}

static void run_kernel(trial *t, const sb_kernel *kernel, int poison) {
    const sb_problem problem = sb_spec_problem(&t->spec);
    sb_plan plan = {.size = sizeof plan};
    sb_message why = {{0}};
    cr_assert_eq(kernel->prepare(kernel, &problem, &plan, &why), SB_OK, "%s: %s declined: %s",
                 t->label, kernel->variant, why.text);
    buffer buffers[SB_MAX_TENSORS] = {{0}};
    void *data[SB_MAX_TENSORS] = {0};
    for (int i = 0; i < problem.tensor_count; i++) {
        const sb_tensor *tensor = &problem.tensors[i];
        const int64_t size = sb_dtype_size(tensor->dtype);
        buffers[i] = new_buffer((t->offsets[i] + sb_tensor_span(tensor)) * size, poison);
        data[i] = buffers[i].base + t->offsets[i] * size;
        if (!sb_is_output(tensor->role)) {
            sb_array_scatter(&t->arrays[i], tensor, data[i]);
        }
    }
    buffer workspace = new_buffer(plan.workspace_bytes, poison);
    const sb_call call = {sizeof call, kernel, &problem, &plan, data, workspace.base, NULL};
    cr_assert_eq(kernel->run(&call, &why), SB_OK, "%s: %s failed: %s", t->label, kernel->variant,
                 why.text);
    for (int i = 0; i < problem.tensor_count; i++) {
        keep_or_compare(t, i, take_tensor(t, i, buffers[i], data[i], poison), kernel);
    }
    free(workspace.base);
    if (kernel->release) {
        kernel->release(&plan);
    }
}

static void free_arrays(trial *t) {
    for (int i = 0; i < t->spec.tensor_count; i++) {
        sb_array_free(&t->arrays[i]);
    }
}

static void save_forward_outputs(trial *t) {
    trial forward = {.spec = t->spec, .label = "the forward op"};
    sb_message why;
    forward.spec.op = t->spec.op->forward;
    cr_assert(sb_resolve(&forward.spec, &why), "%s", why.text);
    for (int i = 0; i < forward.spec.tensor_count; i++) {
        const sb_array *ours = &t->arrays[sb_op_tensor(t->spec.op, forward.spec.tensors[i].name)];
        cr_assert(!ours->data || sb_array_copy(&forward.arrays[i], ours));
    }
    const kernel_list cpu = kernels_of(SB_CPU_MODULE, forward.spec.op->name);
    run_kernel(&forward, &cpu.kernels[0], 0x5A);
    for (int i = 0; i < forward.spec.tensor_count; i++) {
        sb_array *ours = &t->arrays[sb_op_tensor(t->spec.op, forward.spec.tensors[i].name)];
        cr_assert(ours->data || sb_array_copy(ours, &forward.arrays[i]));
    }
    free_arrays(&forward);
}

static void make_inputs(trial *t, unsigned fill) {
    for (int i = 0; i < t->spec.tensor_count; i++) {
        const sb_tensor *tensor = &t->spec.tensors[i];
        if (tensor->role != SB_INPUT) {
            continue;
        }
        cr_assert(sb_array_init(&t->arrays[i], tensor, tensor->dtype));
        fill_input(t, i, fill);
        /* Elements that share memory must agree. */
        buffer b = new_buffer(sb_tensor_span(tensor) * sb_dtype_size(tensor->dtype), 0);
        sb_array_scatter(&t->arrays[i], tensor, b.base);
        sb_array_free(&t->arrays[i]);
        t->arrays[i] = take_tensor(t, i, b, b.base, 0);
    }
    if (t->spec.op->forward) {
        save_forward_outputs(t);
    }
}

static unsigned layout_of(unsigned layout, int tensor, int round, int odd) {
    if (layout == SB_TWINS_MIXED) {
        return SB_TWINS_PACKED << sb_philox(round, 2, tensor).word[0] % 5;
    }
    if (layout == SB_TWINS_ONE_ODD) {
        return tensor == odd ? SB_TWINS_UNALIGNED << round % 4 : SB_TWINS_PACKED;
    }
    return layout;
}

/* `point` has one bit of each group set. */
static void check_point(const sb_spec *spec, const char *problem, unsigned point, int round) {
    const unsigned layout = point & LAYOUTS;
    const kernel_list cpu = kernels_of(SB_CPU_MODULE, spec->op->name);
    const kernel_list emulated = kernels_of(SB_EMULATED_MODULE, spec->op->name);
    for (int odd = 0; odd < (layout == SB_TWINS_ONE_ODD ? spec->tensor_count : 1); odd++) {
        trial t = {.spec = *spec};
        snprintf(t.label, sizeof t.label, "%s %s, %s, sweep 0x%x", spec->op->name, problem,
                 sb_dtype_name(spec->dtype), point);
        for (int i = 0; i < spec->tensor_count; i++) {
            lay_out(&t, i, layout_of(layout, i, round, odd));
        }
        make_inputs(&t, point & FILLS);
        run_kernel(&t, &cpu.kernels[0], 0x5A);
        for (int k = 0; k < emulated.count; k++) {
            run_kernel(&t, &emulated.kernels[k], 0x7B);
        }
        free_arrays(&t);
    }
}

void sb_check_twins(const char *op, const char *problem, unsigned sweep) {
    static int round;
    sweep |= (sweep & DTYPES ? 0 : DTYPES) | (sweep & LAYOUTS ? 0 : LAYOUTS) |
             (sweep & FILLS ? 0 : FILLS);
    sb_spec spec = parse_problem(op, problem);
    sb_message why;
    for (spec.dtype = SB_F32; spec.dtype <= SB_BF16; spec.dtype++) {
        cr_assert(sb_resolve(&spec, &why), "%s %s: %s", op, problem, why.text);
        for (unsigned fill = SB_TWINS_REAL; fill & FILLS; fill <<= 1) {
            for (unsigned layout = SB_TWINS_PACKED; layout & LAYOUTS; layout <<= 1) {
                const unsigned point = 1U << spec.dtype | layout | fill;
                if ((sweep & point) == point) {
                    check_point(&spec, problem, point, round);
                }
            }
            round++;
        }
    }
}
