/* cuDNN's softmax on a [2,2,2,2] tensor with strides other than packed NCHW. No dim has size 1, so
 * each layout has only one description. The inputs are constant, so the output must be too. */
#include "confirm.h"

enum { PLACES = 64, UNTOUCHED = 7 };

typedef struct {
    const char *name;
    int strides[4];
} layout;

static const layout nchw = {"NCHW", {8, 4, 2, 1}};
static const layout nhwc = {"NHWC", {8, 1, 4, 2}};
static const layout spaced = {"every other place", {16, 8, 4, 2}};
static const layout padded = {"padded rows", {12, 6, 3, 1}};

static cudnnHandle_t handle;

static bool owns(layout where, int place) {
    for (int i = 0; i < 16; i++) {
        const int *s = where.strides;
        if (i / 8 * s[0] + i / 4 % 2 * s[1] + i / 2 % 2 * s[2] + i % 2 * s[3] == place) {
            return true;
        }
    }
    return false;
}

/* The gaps hold NaN, so that reading one shows. */
static tensor constant(layout where, double value) {
    double values[PLACES];
    for (int place = 0; place < PLACES; place++) {
        values[place] = owns(where, place) ? value : NAN;
    }
    tensor t = make(F32, DIMS(2, 2, 2, 2), where.strides, 0);
    put(t, PLACES, values);
    return t;
}

/* Softmax gives 1/2 and its log -log(2). With y = 1/4 and dy = 1, the gradient is 1/8. */
static void try_layouts(bool backward, cudnnSoftmaxAlgorithm_t algorithm, layout from, layout to) {
    tensor in = constant(from, 0.25);
    tensor out = make(F32, DIMS(2, 2, 2, 2), to.strides, UNTOUCHED);
    bool logs = algorithm == CUDNN_SOFTMAX_LOG;
    if (backward) {
        CHECK(cudnnSoftmaxBackward(handle, algorithm, CUDNN_SOFTMAX_MODE_CHANNEL, scalar(in, 1),
                                   in.desc, in.data, in.desc, constant(from, 1).data,
                                   scalar(out, 0), out.desc, out.data));
    } else {
        CHECK(cudnnSoftmaxForward(handle, algorithm, CUDNN_SOFTMAX_MODE_CHANNEL, scalar(in, 1),
                                  in.desc, in.data, scalar(out, 0), out.desc, out.data));
    }
    double right = backward ? 0.125 : logs ? -log(2) : 0.5;
    int unwritten = 0;
    int wrong = 0;
    int stray = 0;
    for (int place = 0; place < PLACES; place++) {
        double got = get(out, place);
        bool owned = owns(to, place);
        unwritten += owned && got == UNTOUCHED;
        wrong += owned && got != UNTOUCHED && !(fabs(got - right) < 1e-4);
        stray += !owned && got != UNTOUCHED;
    }
    printf("%s %s, %s to %s: %d unwritten, %d wrong, %d written outside",
           backward ? "backward" : "forward", logs ? "LOG" : "ACCURATE", from.name, to.name,
           unwritten, wrong, stray);
    verdict(unwritten + wrong + stray > 0);
}

int main(void) {
    handle = open_cudnn();
    const layout layouts[] = {nchw, nhwc, spaced, padded};
    for (int from = 0; from < 4; from++) {
        for (int to = 0; to < 4; to++) {
            try_layouts(false, CUDNN_SOFTMAX_ACCURATE, layouts[from], layouts[to]);
            try_layouts(false, CUDNN_SOFTMAX_LOG, layouts[from], layouts[to]);
            try_layouts(true, CUDNN_SOFTMAX_ACCURATE, layouts[from], layouts[to]);
        }
    }
    return 0;
}
