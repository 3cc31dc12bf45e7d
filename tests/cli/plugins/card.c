/* A softmax for the GPUs of mock_device.c. Each variable names the GPU that misbehaves:
 *
 *   CARD_WRONG  gives a wrong element
 *   CARD_LOST   is lost on rows of 7
 *   CARD_CRASHES  ends the process, and stays usable
 *   CARD_WAITS  waits until GPU 1 has run something
 *   CARD_MANY   has several variants, and says when a worker opens it
 *   CARD_MEETS  waits, in the first worker to run, until another has run something
 *   CARD_UNREPLAYABLE  does not allow its runs to be replayed
 *   CARD_SMALL  declines more than 2^14 elements
 *   CARD_BUSY   declines the second shape seen, once another process has held the GPU for long
 *
 * These name the one run, of the first shape seen, that does:
 *
 *   CARD_GLITCH  gives a wrong element
 *   CARD_STRAYS  writes past the output */
#include <samebits/plugin.h>

#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef NAME
#define NAME "card"
#endif

static int gpu;

static bool holds(const char *variable, int number) {
    return getenv(variable) != NULL && strtol(getenv(variable), NULL, 10) == number;
}

static bool is_this_one(const char *variable) {
    return holds(variable, gpu);
}

static void misbehave_once(float *y, int64_t count, int64_t length) {
    static int64_t first_length;
    static int runs;
    first_length = first_length ? first_length : length;
    if (length == first_length) {
        runs++;
        y[0] += holds("CARD_GLITCH", runs) ? 0.5F : 0;
        if (holds("CARD_STRAYS", runs)) {
            y[count] = 1;
        }
    }
}

static void mark(const char *what) {
    char name[32];
    snprintf(name, sizeof name, "%s-%d", what, gpu);
    FILE *file = fopen(name, "w");
    if (file != NULL) {
        fclose(file);
    }
}

static void meet_another_worker(void) {
    static bool met;
    if (!met && mkdir("first", 0700) != 0) {
        mkdir("second", 0700);
    }
    while (access("second", F_OK) != 0) {
        usleep(1000);
    }
    met = true;
}

/* Returns once a child has the GPU lock, which it keeps for three seconds. */
static void lose_the_turn(void) {
    enum { GPU_LOCK = 4 }; /* harness/result/protocol.h */
    if (fork() == 0) {
        fcntl(GPU_LOCK, F_SETLKW, &(struct flock){.l_type = F_WRLCK});
        mkdir("taken", 0700);
        sleep(3);
        _exit(0);
    }
    while (access("taken", F_OK) != 0) {
        usleep(1000);
    }
}

static sb_status prepare(const sb_kernel *kernel, const sb_problem *problem, sb_plan *plan,
                         sb_message *why) {
    (void)kernel;
    plan->capturable = 1;
    plan->replayable = !is_this_one("CARD_UNREPLAYABLE");
    static int plans;
    if (is_this_one("CARD_BUSY") && ++plans == 2) {
        lose_the_turn();
        return sb_say(why, SB_UNSUPPORTED, "not this shape");
    }
    if (is_this_one("CARD_SMALL") && sb_element_count(&problem->tensors[0]) > 1 << 14) {
        return sb_say(why, SB_UNSUPPORTED, "too large");
    }
    const sb_param *dims = sb_param_named(problem, "dims");
    bool rows = dims->count == 1 && dims->ints[0] == problem->tensors[0].rank - 1;
    return rows ? SB_OK : sb_say(why, SB_UNSUPPORTED, "only the last dim");
}

static sb_status run(const sb_call *call, sb_message *why) {
    (void)why;
    const float *x = sb_data(call, "x");
    float *y = sb_data(call, "y");
    const sb_tensor *tensor = &call->problem->tensors[0];
    int64_t length = tensor->shape[tensor->rank - 1];
    if (is_this_one("CARD_LOST") && length == 7) {
        mark("lost");
        raise(SIGSEGV);
    }
    if (is_this_one("CARD_CRASHES")) {
        raise(SIGSEGV);
    }
    while (is_this_one("CARD_WAITS") && access("ran-1", F_OK) != 0) {
        usleep(1000);
    }
    if (is_this_one("CARD_MEETS")) {
        meet_another_worker();
    }
    for (int64_t start = 0; start < sb_element_count(tensor); start += length) {
        double sum = 0;
        for (int64_t i = start; i < start + length; i++) {
            sum += exp((double)x[i]);
        }
        for (int64_t i = start; i < start + length; i++) {
            y[i] = (float)(exp((double)x[i]) / sum);
        }
    }
    y[0] += is_this_one("CARD_WRONG") ? 0.5F : 0;
    misbehave_once(y, sb_element_count(tensor), length);
    if (getenv("CARD_WAITS") != NULL) {
        mark("ran");
    }
    return SB_OK;
}

static void list(const sb_problem *problem, sb_kernel_sink *sink) {
    (void)problem;
    static const char *const variants[] = {"rows", "b", "c", "d", "e"};
    for (int i = 0; i < (is_this_one("CARD_MANY") ? 5 : 1); i++) {
        sb_kernel kernel = {
            .op = "softmax", .variant = variants[i], .prepare = prepare, .run = run};
        sb_offer(sink, &kernel, 1);
    }
}

static sb_status open_backend(const sb_setup *setup, sb_message *why) {
    (void)why;
    gpu = setup->device;
    if (is_this_one("CARD_MANY")) {
        puts("opened");
    }
    return SB_OK;
}

const sb_backend *samebits_backend(void) {
    static const sb_backend backend = {SB_ABI_VERSION, sizeof backend, NAME,
                                       SB_CUDA,        open_backend,   list};
    return &backend;
}
