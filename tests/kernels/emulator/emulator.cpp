#include "emulator.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <random>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <thread>
#include <ucontext.h>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#else
#define __sanitizer_start_switch_fiber(...) ((void)0)
#define __sanitizer_finish_switch_fiber(...) ((void)0)
#endif

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
namespace {

constexpr unsigned WARP = 32;
constexpr size_t STACK_BYTES = 128 << 10;

enum state { READY, AT_WARP, AT_BLOCK, AT_CLUSTER, DONE };

struct context {
    void *jump[5];
    const void *stack = nullptr;
    size_t stack_bytes = 0;
};

struct fiber {
    context saved;
    state now = DONE;
    unsigned mask = 0;
    uint64_t offered = 0;
};

struct block {
    std::deque<fiber> fibers; /* kept from launch to launch */
    uint64_t exchanged[WARP];
    int votes;
    unsigned index;
    bool running, backwards;
    char *dynamic;
    /* Static shared memory is thread_local, and each block of a cluster has a host thread. So a
     * peer's copy of a variable lies as far from its anchor as ours does from ours. */
    const char *anchor;
};

thread_local char anchor;

/* Only one host thread runs at a time, so all of this can be shared. */
launch grid;
block blocks[8];
block *this_block;
fiber *this_fiber;
context scheduler;
std::minstd_rand coin;

/* swapcontext makes a system call each time, so it is used only to start a fiber. */
__attribute__((noinline, no_sanitize("address", "undefined"))) void jump_to(context &to) {
    __builtin_longjmp(to.jump, 1);
}

__attribute__((noinline, no_sanitize("address", "undefined"))) void
switch_context(context &from, context &to, const ucontext_t *start = nullptr) {
    [[maybe_unused]] void *fake_stack = nullptr;
    if (__builtin_setjmp(from.jump) == 0) {
        __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_bytes);
        if (start) {
            setcontext(start);
        }
        jump_to(to);
    }
    __sanitizer_finish_switch_fiber(fake_stack, &to == &scheduler ? &to.stack : nullptr,
                                    &to == &scheduler ? &to.stack_bytes : nullptr);
}

void wait_in(state where) {
    this_fiber->now = where;
    switch_context(this_fiber->saved, scheduler);
}

void fiber_main() {
    __sanitizer_finish_switch_fiber(nullptr, &scheduler.stack, &scheduler.stack_bytes);
    for (;;) {
        grid.thread(grid.closure);
        wait_in(DONE);
    }
}

void start_fiber(fiber &thread) {
    void *stack = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stack == MAP_FAILED) {
        fail("no memory for a thread's stack");
    }
    thread.saved.stack = stack;
    thread.saved.stack_bytes = STACK_BYTES;
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = {stack, 0, STACK_BYTES};
    start.uc_link = nullptr;
    makecontext(&start, fiber_main, 0);
    switch_context(scheduler, thread.saved, &start);
}

void resume(unsigned thread) {
    threadIdx.x = thread;
    this_fiber = &this_block->fibers[thread];
    if (this_fiber->saved.stack) {
        switch_context(scheduler, this_fiber->saved);
    } else {
        start_fiber(*this_fiber);
    }
}

unsigned in_turn(unsigned i, unsigned count, bool backwards) {
    return backwards ? count - 1 - i : i;
}

/* Releases one group of lanes that have all arrived with the same mask. */
bool release_lanes(unsigned first, unsigned lanes) {
    auto warp = this_block->fibers.begin() + first;
    for (unsigned leader = 0; leader < lanes; leader++) {
        const unsigned mask = warp[leader].mask;
        bool complete = warp[leader].now == AT_WARP;
        for (unsigned i = 0; complete && i < lanes; i++) {
            complete = !(mask >> i & 1) || warp[i].now == DONE ||
                       (warp[i].now == AT_WARP && warp[i].mask == mask);
        }
        if (complete) {
            memset(this_block->exchanged, 0xFF, sizeof this_block->exchanged);
            for (unsigned i = 0; i < lanes; i++) {
                if (mask >> i & 1 && warp[i].now == AT_WARP) {
                    this_block->exchanged[i] = warp[i].offered;
                    warp[i].now = READY;
                }
            }
            return true;
        }
    }
    return false;
}

void run_warp(unsigned first) {
    const unsigned lanes = std::min(WARP, grid.threads - first);
    do {
        for (unsigned i = 0; i < lanes; i++) {
            unsigned thread = first + in_turn(i, lanes, this_block->backwards);
            if (this_block->fibers[thread].now == READY) {
                resume(thread);
            }
        }
    } while (release_lanes(first, lanes));
}

/* Runs the block until it ends or reaches a cluster barrier, and says which. */
state advance(block &b) {
    this_block = &b;
    blockIdx.x = b.index;
    const unsigned warps = (grid.threads + WARP - 1) / WARP;
    for (;;) {
        b.backwards = coin() >> 8 & 1;
        for (unsigned i = 0; i < warps; i++) {
            run_warp(in_turn(i, warps, b.backwards) * WARP);
        }
        state common = DONE;
        b.votes = 0;
        for (unsigned i = 0; i < grid.threads; i++) {
            fiber &thread = b.fibers[i];
            if (thread.now == DONE) {
                continue;
            }
            if (thread.now == AT_WARP || (common != DONE && thread.now != common)) {
                threadIdx.x = i;
                fail("deadlock: threads wait at different barriers or shuffles");
            }
            common = thread.now;
            b.votes += thread.now == AT_BLOCK && thread.offered != 0;
            thread.now = READY;
        }
        if (common != AT_BLOCK) {
            return common;
        }
    }
}

/* Lets the blocks of a cluster run one at a time. */
struct turns {
    std::mutex lock;
    std::condition_variable changed;
    unsigned next = 0;

    template <typename Work>
    void take(unsigned place, Work work) {
        std::unique_lock<std::mutex> held(lock);
        changed.wait(held, [&] { return next == place; });
        work();
        next = (next + 1) % grid.cluster;
        changed.notify_all();
    }
};

void begin_block(block &b, unsigned index) {
    b.index = index;
    b.running = true;
    b.anchor = &anchor;
    b.dynamic = static_cast<char *>(malloc(grid.shared_bytes));
    std::fill_n(b.dynamic, grid.shared_bytes, (char)0xFF);
    b.fibers.resize(std::max<size_t>(b.fibers.size(), grid.threads));
    for (unsigned i = 0; i < grid.threads; i++) {
        b.fibers[i].now = READY;
    }
}

/* Runs every block that has this rank in its cluster. */
void run_rank(unsigned rank, bool backwards, turns &order) {
    static state agreed;
    const unsigned clusters = grid.blocks / grid.cluster;
    const unsigned place = in_turn(rank, grid.cluster, backwards);
    block &b = blocks[rank];
    for (unsigned i = 0; i < clusters;) {
        order.take(place, [&] {
            if (!b.running) {
                begin_block(b, in_turn(i, clusters, backwards) * grid.cluster + rank);
            }
            state reached = advance(b);
            if (place > 0 && reached != agreed) {
                fail("a cluster's blocks pass different numbers of cluster barriers");
            }
            agreed = reached;
            if (reached == DONE) {
                b.running = false;
                free(b.dynamic);
                i++;
            }
        });
    }
}

} // namespace

void run(const launch &next) {
    grid = next;
    gridDim = grid.blocks;
    blockDim = grid.threads;
    threadIdx.y = threadIdx.z = blockIdx.y = blockIdx.z = 0;
    const bool backwards = coin() >> 8 & 1;
    turns order;
    std::vector<std::thread> peers;
    for (unsigned rank = 1; rank < grid.cluster; rank++) {
        peers.emplace_back(run_rank, rank, backwards, std::ref(order));
    }
    run_rank(0, backwards, order);
    for (std::thread &peer : peers) {
        peer.join();
    }
}

void fail(const char *what) {
    fprintf(stderr, "emulated block %u, thread %u: %s\n", blockIdx.x, threadIdx.x, what);
    abort();
}

int sync_block(bool vote) {
    this_fiber->offered = vote;
    wait_in(AT_BLOCK);
    return this_block->votes;
}

void sync_cluster() {
    wait_in(AT_CLUSTER);
}

const uint64_t *exchange(unsigned mask, uint64_t value) {
    if (!(mask >> threadIdx.x % WARP & 1)) {
        fail("a lane is missing from its own mask");
    }
    this_fiber->mask = mask;
    this_fiber->offered = value;
    wait_in(AT_WARP);
    return this_block->exchanged;
}

void *dynamic_shared() {
    return this_block->dynamic;
}

void *peer_shared(const void *own, unsigned rank) {
    if (rank >= grid.cluster || !blocks[rank].running) {
        fail("shared memory of a block that is not running");
    }
    const uintptr_t within = (uintptr_t)own - (uintptr_t)this_block->dynamic;
    if (within < grid.shared_bytes) {
        return blocks[rank].dynamic + within;
    }
    const uintptr_t apart = (uintptr_t)blocks[rank].anchor - (uintptr_t)this_block->anchor;
    return (void *)((uintptr_t)own + apart);
}

} // namespace emulator
