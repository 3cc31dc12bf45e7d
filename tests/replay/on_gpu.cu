/* CUDA programs for a real GPU: on_gpu NAME. What they print does not depend on any race. */
#include <cooperative_groups.h>
#include <cstdio>
#include <cstring>
#include <thread>
#include <vector>

enum { COUNT = 1 << 16, THREADS = 256, BLOCKS = COUNT / THREADS, BYTES = COUNT * 4 };

static void must(cudaError_t error) {
    if (error != cudaSuccess) {
        printf("%s\n", cudaGetErrorName(error));
        exit(9);
    }
}

static __device__ unsigned place() {
    return blockIdx.x * blockDim.x + threadIdx.x;
}

/* It gives another result if it is run twice, so it shows any memory that is not restored. */
__global__ void accumulate(unsigned *out) {
    out[place()] = out[place()] * 3 + place();
}

template <int Tag>
__global__ void add_atomically(float *out) {
    atomicAdd(&out[place() % 7], 1.0f / (float)(place() % 1001 + 1));
}

/* The gradient of an 18x18 max pool with window 3 and stride 2, one warp to a row of outputs. */
__global__ void max_pool_backward(const float *dy, const int *chosen, float *dx) {
    if (threadIdx.x < 8) {
        atomicAdd(&dx[chosen[threadIdx.y * 8 + threadIdx.x]], dy[threadIdx.y * 8 + threadIdx.x]);
    }
}

__global__ void take_tickets(unsigned *tickets) {
    tickets[1 + atomicAdd(&tickets[0], 1)] = place();
}

__global__ void add_tickets(const unsigned *tickets, unsigned *out) {
    atomicAdd(out, tickets[1 + place()]);
}

__device__ unsigned plain_variable;
static __device__ unsigned static_variable[4] = {1, 2, 3, 4};
__managed__ unsigned managed_variable;

__global__ void count(unsigned *out) {
    static unsigned local_variable;
    out[0] = ++plain_variable, out[1] = ++static_variable[plain_variable % 4];
    out[2] = ++managed_variable, out[3] = ++local_variable;
}

__global__ void greet() {
    printf("hello from the GPU\n");
}

__global__ void rotate_together(unsigned *out) {
    unsigned next = out[(place() + THREADS) % (gridDim.x * THREADS)];
    cooperative_groups::this_grid().sync();
    out[place()] += next + 1;
}

__global__ void wait_for(volatile unsigned *flag, unsigned *out) {
    while (*flag == 0) {
    }
    out[0]++;
}

__global__ void set(unsigned *flag) {
    *flag = 1;
}

template <class T = unsigned>
static T *buffer() {
    T *memory;
    must(cudaMalloc(&memory, 2 * BYTES));
    must(cudaMemset(memory, 0, 2 * BYTES));
    return memory;
}

static cudaStream_t new_stream() {
    cudaStream_t stream;
    must(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

static unsigned digest_of(const void *memory) {
    std::vector<unsigned> words(COUNT);
    must(cudaDeviceSynchronize());
    must(cudaMemcpy(words.data(), memory, BYTES, cudaMemcpyDefault));
    unsigned digest = 0;
    for (unsigned word : words) {
        digest = digest * 31 + word;
    }
    return digest;
}

static void show(const void *memory) {
    printf("%08x\n", digest_of(memory));
}

static void pool() {
    float dy[64], *gradient = buffer<float>(), *dx = buffer<float>();
    int chosen[64], *indices = buffer<int>();
    for (int i = 0; i < 64; i++) {
        /* Four windows share each maximum. */
        chosen[i] = (i / 16 * 4 + 2) * 18 + i % 8 / 2 * 4 + 2;
        dy[i] = 1.0f / (float)(i + 3);
    }
    must(cudaMemcpy(gradient, dy, sizeof dy, cudaMemcpyHostToDevice));
    must(cudaMemcpy(indices, chosen, sizeof chosen, cudaMemcpyHostToDevice));
    max_pool_backward<<<1, dim3(32, 8)>>>(gradient, indices, dx); /* POOL */
    digest_of(dx);
}

template <int Tag>
static void use(void *memory) {
    must(cudaMemset(memory, 0, BYTES));
    accumulate<<<BLOCKS, THREADS>>>((unsigned *)memory);
    accumulate<<<BLOCKS, THREADS>>>((unsigned *)memory);
    show(memory);
    must(cudaMemset(memory, 0, BYTES));
    add_atomically<Tag><<<BLOCKS, THREADS>>>((float *)memory);
    digest_of(memory);
}

static void memory() {
    void *pitched, *pooled, *managed, *pinned, *registered = calloc(BYTES, 1);
    size_t pitch;
    must(cudaMallocPitch(&pitched, &pitch, 1000, 300));
    must(cudaMallocAsync(&pooled, BYTES, 0));
    must(cudaMallocManaged(&managed, BYTES));
    must(cudaHostAlloc(&pinned, BYTES, cudaHostAllocMapped));
    must(cudaHostRegister(registered, BYTES, cudaHostRegisterMapped));
    use<0>(pitched), use<1>(pooled), use<2>(managed), use<3>(pinned), use<4>(registered);
    must(cudaFree(pitched)), must(cudaFreeAsync(pooled, 0)), must(cudaFree(managed));
    must(cudaFreeHost(pinned)), must(cudaHostUnregister(registered));
    use<5>(buffer());
    must(cudaDeviceReset());
    use<6>(buffer());
}

static cudaGraphExec_t end_capture(cudaStream_t stream) {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    must(cudaStreamEndCapture(stream, &graph));
    must(cudaGraphInstantiate(&executable, graph));
    must(cudaGraphDestroy(graph));
    return executable;
}

static void graph() {
    unsigned *out = buffer(), *copy = buffer();
    float *sums = buffer<float>();
    cudaStream_t stream = new_stream();
    must(cudaDeviceSynchronize());
    must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    must(cudaMemsetAsync(sums, 0, BYTES, stream));
    accumulate<<<BLOCKS, THREADS, 0, stream>>>(out);
    add_atomically<0><<<BLOCKS, THREADS, 0, stream>>>(sums); /* CAPTURED */
    must(cudaMemcpyAsync(copy, out, BYTES, cudaMemcpyDeviceToDevice, stream));
    cudaGraphExec_t executable = end_capture(stream);
    for (int i = 0; i < 5; i++) {
        must(cudaGraphLaunch(executable, stream));
    }
    show(copy);
    digest_of(sums);
}

static void steady() {
    unsigned *out = buffer(), *tickets = buffer();
    for (int i = 0; i < 3; i++) {
        count<<<1, 1>>>(out);
    }
    take_tickets<<<BLOCKS, THREADS>>>(tickets);
    add_tickets<<<BLOCKS, THREADS>>>(tickets, out + 5);
    void *arguments[] = {&out};
    must(cudaLaunchCooperativeKernel((void *)rotate_together, 32, THREADS, arguments));
    show(out);
    std::vector<std::thread> threads;
    unsigned *own[] = {buffer(), buffer(), buffer()};
    must(cudaDeviceSynchronize());
    for (unsigned *memory : own) {
        threads.emplace_back([memory] {
            for (int i = 0; i < 50; i++) {
                accumulate<<<BLOCKS, THREADS, 0, cudaStreamPerThread>>>(memory);
            }
        });
    }
    for (size_t i = 0; i < threads.size(); i++) {
        threads[i].join();
        show(own[i]);
    }
}

static void obstacles() {
    unsigned *flag = buffer(), *out = buffer();
    greet<<<1, 1>>>();
    /* Loading a kernel could otherwise wait for the one that spins. */
    set<<<1, 1>>>(out);
    cudaStream_t first = new_stream(), second = new_stream();
    must(cudaDeviceSynchronize());
    wait_for<<<1, 1, 0, first>>>(flag, out);
    set<<<1, 1, 0, second>>>(flag);
    show(out);
}

int main(int count, char **words) {
    const struct {
        const char *name;
        void (*run)();
    } programs[] = {{"pool", pool},
                    {"memory", memory},
                    {"graph", graph},
                    {"steady", steady},
                    {"obstacles", obstacles}};
    for (auto program : programs) {
        if (count > 1 && strcmp(words[1], program.name) == 0) {
            program.run();
        }
    }
    must(cudaDeviceSynchronize());
}
