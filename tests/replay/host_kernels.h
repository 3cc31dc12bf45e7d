/* The kernels of programs.c. */
#ifndef SB_TESTS_HOST_KERNELS_H
#define SB_TESTS_HOST_KERNELS_H

#include "tests/replay/mock.h"

mock_code accumulates, races, races_rarely, races_on_big_data, splits, totals, copies, sums,
    narrows, takes_pointer, follows, accumulates_elsewhere, strays, waits, signals, shakes_hands,
    prints;

extern uint32_t *hidden;

#endif
