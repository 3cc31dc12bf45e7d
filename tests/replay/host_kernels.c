#include "tests/replay/host_kernels.h"

/* Stands for the order in which atomic additions land. It differs from one run to the next. */
static uint32_t luck(void) {
    static uint32_t runs;
    return ++runs;
}

/* It gives another result if it is run twice, so it shows any memory that is not restored. */
bool accumulates(uint32_t *in, uint32_t *out, uint64_t count) {
    for (uint64_t i = 0; i < count; i++) {
        out[i] = out[i] * 3 + in[i] + (uint32_t)i;
    }
    return true;
}

bool races(uint32_t *in, uint32_t *out, uint64_t count) {
    accumulates(in, out, count);
    out[7] += luck();
    out[8] += 2 * luck();
    return true;
}

bool races_rarely(uint32_t *in, uint32_t *out, uint64_t count) {
    out[0] = luck() % 14 == 0;
    return true;
}

bool races_on_big_data(uint32_t *in, uint32_t *out, uint64_t count) {
    out[0] += in[0] >= 5 ? luck() : 1;
    return true;
}

/* Its partial sums come in any order, and their total is always the same. */
bool splits(uint32_t *in, uint32_t *out, uint64_t count) {
    out[0] = luck();
    out[1] = 100 - out[0];
    return true;
}

bool totals(uint32_t *in, uint32_t *out, uint64_t count) {
    out[0] = in[0] + in[1];
    return true;
}

bool copies(uint32_t *in, uint32_t *out, uint64_t count) {
    memcpy(out, in, 4 * count);
    return true;
}

/* Its f32 results differ in their last bits, which `narrows` drops. */
bool sums(uint32_t *in, uint32_t *out, uint64_t count) {
    out[0] = out[1] = 0x3F801000 + luck() % 64;
    return true;
}

bool narrows(uint32_t *in, uint32_t *out, uint64_t count) {
    out[0] = in[0] >> 16;
    return true;
}

/* It takes pointers from a pool in any order, and `follows` would crash on any other. */
bool takes_pointer(uint32_t *in, uint32_t *out, uint64_t count) {
    uint64_t pointer = 0x7F003F801000 + luck() % 64;
    memcpy(out, &pointer, sizeof pointer);
    return true;
}

bool follows(uint32_t *in, uint32_t *out, uint64_t count) {
    return in[0] >> 12 == 0x3F801 || (abort(), false);
}

/* These two reach memory through a pointer that no argument holds. */
uint32_t *hidden;

bool accumulates_elsewhere(uint32_t *in, uint32_t *out, uint64_t count) {
    return accumulates(in, hidden, count);
}

bool strays(uint32_t *in, uint32_t *out, uint64_t count) {
    hidden[0] = luck() - 1;
    return true;
}

bool waits(uint32_t *in, uint32_t *out, uint64_t count) {
    return in[0] != 0 && accumulates(in, out, count);
}

bool signals(uint32_t *in, uint32_t *out, uint64_t count) {
    out[0] = 1;
    return true;
}

/* Something outside answers it once, at the first asking. */
bool shakes_hands(uint32_t *in, uint32_t *out, uint64_t count) {
    in[0] |= luck() == 1;
    return waits(in, out, count);
}

bool prints(uint32_t *in, uint32_t *out, uint64_t count) {
    mock_print("hello from the GPU\n");
    return true;
}
