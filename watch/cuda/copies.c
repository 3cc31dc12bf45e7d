/* The program's copies and fills, which read or overwrite varying bytes. */
#include "watch/cuda/calls.h"
#include "watch/cuda/follow.h"
#include "watch/cuda/gate.h"
#include "watch/cuda/ops.h"
#include "watch/cuda/transfer.h"

static transfer_end end_at(uint64_t base, uint64_t x, uint64_t y, uint64_t z, uint64_t pitch,
                           uint64_t height) {
    return (transfer_end){base == 0 ? 0 : base + x + (y + z * height) * pitch, pitch,
                          pitch * height};
}

#define END_3D(c, end)                                                                             \
    end_at(TRANSFER_ADDRESS(c, end), (c)->end##XInBytes, (c)->end##Y, (c)->end##Z,                 \
           (c)->end##Pitch, (c)->end##Height)
#define TRANSFER_3D(c)                                                                             \
    (transfer) {                                                                                   \
        END_3D(c, src), END_3D(c, dst), (c)->WidthInBytes, (c)->Height, (c)->Depth                 \
    }
#define END_2D(c, end)                                                                             \
    end_at(TRANSFER_ADDRESS(c, end), (c)->end##XInBytes, (c)->end##Y, 0, (c)->end##Pitch, 0)
#define TRANSFER_2D(c)                                                                             \
    (transfer) {                                                                                   \
        END_2D(c, src), END_2D(c, dst), (c)->WidthInBytes, (c)->Height, 1                          \
    }

transfer transfer_of_copy(const CUDA_MEMCPY3D *copy) {
    return TRANSFER_3D(copy);
}

/* The gaps between a source's rows count as read. */
void transfer_follow(const transfer *t) {
    if (t->width == 0 || t->height == 0 || t->depth == 0) {
        return;
    }
    if (t->from.address != 0) {
        uint64_t last_row = (t->depth - 1) * t->from.layer_pitch + (t->height - 1) * t->from.pitch;
        follow_read((span){t->from.address, last_row + t->width});
    }
    for (uint64_t z = 0; z < t->depth && t->to.address != 0; z++) {
        follow_overwrite((span){t->to.address + z * t->to.layer_pitch, t->width}, t->to.pitch,
                         t->height);
    }
}

static void note(const call *c, CUstream stream, transfer t) {
    /* samebits' own copies of an op's arguments are not the program's reads. */
    t.from.address = op.paused ? 0 : t.from.address;
    if (follow_any() && !is_captured(stream, c->per_thread, NULL)) {
        transfer_follow(&t);
    }
}

#define LINEAR(from, to, bytes)                                                                    \
    (transfer) {                                                                                   \
        {from}, {to}, bytes, 1, 1                                                                  \
    }
#define ROWS(size)                                                                                 \
    (transfer) {                                                                                   \
        {0}, {p->dstDevice, p->dstPitch}, p->Width *(size), p->Height, 1                           \
    }

/* Each call's name, that of its asynchronous form, and its transfer in terms of its parameters. */
#define COPIES(X)                                                                                  \
    X(cuMemcpy, cuMemcpyAsync, LINEAR(p->src, p->dst, p->ByteCount))                               \
    X(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, LINEAR(0, p->dstDevice, p->ByteCount))                \
    X(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, LINEAR(p->srcDevice, 0, p->ByteCount))                \
    X(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, LINEAR(p->srcDevice, p->dstDevice, p->ByteCount))     \
    X(cuMemcpyPeer, cuMemcpyPeerAsync, LINEAR(p->srcDevice, p->dstDevice, p->ByteCount))           \
    X(cuMemcpy2D_v2, cuMemcpy2DAsync_v2, TRANSFER_2D(p->pCopy))                                    \
    X(cuMemcpy3D_v2, cuMemcpy3DAsync_v2, TRANSFER_3D(p->pCopy))                                    \
    X(cuMemcpy3DPeer, cuMemcpy3DPeerAsync, TRANSFER_3D(p->pCopy))                                  \
    X(cuMemsetD8_v2, cuMemsetD8Async, LINEAR(0, p->dstDevice, p->N))                               \
    X(cuMemsetD16_v2, cuMemsetD16Async, LINEAR(0, p->dstDevice, p->N * 2))                         \
    X(cuMemsetD32_v2, cuMemsetD32Async, LINEAR(0, p->dstDevice, p->N * 4))                         \
    X(cuMemsetD2D8_v2, cuMemsetD2D8Async, ROWS(1))                                                 \
    X(cuMemsetD2D16_v2, cuMemsetD2D16Async, ROWS(2))                                               \
    X(cuMemsetD2D32_v2, cuMemsetD2D32Async, ROWS(4))

#define HANDLER(name, stream, ...)                                                                 \
    static void on_##name(const call *c) {                                                         \
        const name##_params *p = c->parameters;                                                    \
        note(c, stream, __VA_ARGS__);                                                              \
    }
#define BOTH_HANDLERS(name, async_name, ...)                                                       \
    HANDLER(name, NULL, __VA_ARGS__) HANDLER(async_name, p->hStream, __VA_ARGS__)

/* clang-format off */
COPIES(BOTH_HANDLERS)
HANDLER(cuMemcpy2DUnaligned_v2, NULL, TRANSFER_2D(p->pCopy))
HANDLER(cuMemcpyDtoA_v2, NULL, LINEAR(p->srcDevice, 0, p->ByteCount))
HANDLER(cuMemcpyAtoD_v2, NULL, LINEAR(0, p->dstDevice, p->ByteCount))
/* clang-format on */

#define BATCH_HANDLER(name)                                                                        \
    static void on_##name(const call *c) {                                                         \
        const name##_params *p = c->parameters;                                                    \
        for (size_t i = 0; i < p->count; i++) {                                                    \
            note(c, p->hStream, LINEAR(p->srcs[i], p->dsts[i], p->sizes[i]));                      \
        }                                                                                          \
    }

/* clang-format off */
BATCH_HANDLER(cuMemcpyBatchAsync)
BATCH_HANDLER(cuMemcpyBatchAsync_v2)
/* clang-format on */

/* These are rare, so suspects are given up instead of being followed through them. */
static void on_other_transfer(const call *c) {
    (void)c;
    if (follow_any()) {
        follow_lose(gpu_current(), NULL);
    }
}

#define BOTH_ROWS(name, async_name, ...)                                                           \
    {SYNC_CALL(name), NULL, on_##name}, {STREAM_CALL(async_name), NULL, on_##async_name},

const handler copy_handlers[] = {
    {SYNC_CALL(cuMemcpy2DUnaligned_v2), NULL, on_cuMemcpy2DUnaligned_v2},
    {SYNC_CALL(cuMemcpyDtoA_v2), NULL, on_cuMemcpyDtoA_v2},
    {SYNC_CALL(cuMemcpyAtoD_v2), NULL, on_cuMemcpyAtoD_v2},
    {STREAM_CALL(cuMemcpyBatchAsync), NULL, on_cuMemcpyBatchAsync},
    {STREAM_CALL(cuMemcpyBatchAsync_v2), NULL, on_cuMemcpyBatchAsync_v2},
    {STREAM_CALL(cuMemcpy3DBatchAsync), on_other_transfer},
    {STREAM_CALL(cuMemcpy3DBatchAsync_v2), on_other_transfer},
    {STREAM_CALL(cuMemBatchDecompressAsync), on_other_transfer},
    /* These have no handler, but they change memory, so they wait at the gate. */
    {SYNC_CALL(cuMemcpyAtoH_v2)},
    {STREAM_CALL(cuMemcpyAtoHAsync_v2)},
    {STREAM_CALL(cuStreamWriteValue32_v2)},
    {STREAM_CALL(cuStreamWriteValue64_v2)},
    {STREAM_CALL(cuStreamWaitValue32_v2)},
    {STREAM_CALL(cuStreamWaitValue64_v2)},
    {STREAM_CALL(cuStreamBatchMemOp_v2)},
    {STREAM_CALL(cuLaunchHostFunc)},
    {STREAM_CALL(cuStreamAddCallback)},
    COPIES(BOTH_ROWS){0},
};
