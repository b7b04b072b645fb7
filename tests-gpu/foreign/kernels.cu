// CUDA C++ kernels as people write them, for nvcc to compile and the simulator to run.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda/ptx>

namespace cg = cooperative_groups;
namespace ptx = cuda::ptx;
#define KERNEL extern "C" __global__ void

struct alignas(64) TensorMap {
    char bytes[128];
};

__device__ int global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL tiled_sgemm(const float* __restrict__ a, const float* __restrict__ b, float* c, int m, int n, int k) {
    __shared__ float as[16][17], bs[16][17];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int at = 0; at < k; at += 16) {
        as[y][x] = row < m && at + x < k ? a[row * k + at + x] : 0;
        bs[y][x] = column < n && at + y < k ? b[(at + y) * n + column] : 0;
        __syncthreads();
        for (int i = 0; i < 16; i++) sum = fmaf(as[y][i], bs[i][x], sum);
        __syncthreads();
    }
    if (row < m && column < n) c[row * n + column] = sum;
}

KERNEL bitonic_sort(int* keys) {
    extern __shared__ int cells[];
    int t = threadIdx.x;
    cells[t] = keys[global_id()];
    __syncthreads();
    for (int size = 2; size <= blockDim.x; size *= 2)
        for (int step = size / 2; step > 0; step /= 2) {
            int other = t ^ step, own = cells[t];
            __syncthreads();
            int theirs = cells[other];
            __syncthreads();
            cells[t] = ((t & size) == 0) == (t < other) ? min(own, theirs) : max(own, theirs);
            __syncthreads();
        }
    keys[global_id()] = cells[t];
}

KERNEL last_block_sums(const int* x, volatile int* partial, unsigned* done, int* total) {
    __shared__ int cells[128];
    __shared__ bool is_last;
    int t = threadIdx.x;
    cells[t] = x[global_id()];
    for (int step = 64; step > 0; step /= 2) {
        if (step >= 32) __syncthreads(); else __syncwarp();
        if (t < step) cells[t] += cells[t + step];
    }
    if (t == 0) {
        partial[blockIdx.x] = cells[0];
        __threadfence();
        is_last = atomicInc(done, gridDim.x) == gridDim.x - 1;
    }
    __syncthreads();
    if (is_last && t < gridDim.x) atomicAdd(total, partial[t]);
}

KERNEL look_back_scan(const int* x, int* y, int* flags, int* sums) {
    using Scan = cub::BlockScan<int, 128>;
    __shared__ Scan::TempStorage storage;
    __shared__ int before;
    int own, all;
    Scan(storage).InclusiveSum(x[global_id()], own, all);
    if (threadIdx.x == 0) {
        using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;
        before = 0;
        if (blockIdx.x > 0) {
            while (Flag(flags[blockIdx.x - 1]).load(cuda::memory_order_acquire) == 0) __nanosleep(20);
            before = sums[blockIdx.x - 1];
        }
        sums[blockIdx.x] = before + all;
        Flag(flags[blockIdx.x]).store(1, cuda::memory_order_release);
    }
    __syncthreads();
    y[global_id()] = before + own;
}

KERNEL locked_counter(int* state) {
    if (threadIdx.x % 13 != 0) return;
    while (atomicCAS(state, 0, 1) != 0) {}
    __threadfence();
    state[1] += threadIdx.x;
    __threadfence();
    atomicExch(state, 0);
}

KERNEL grid_barrier(int* x, int* y, unsigned* arrived) {
    x[global_id()] = global_id() * 3;
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        atomicAdd(arrived, 1);
        while (*(volatile unsigned*)arrived < gridDim.x) {}
        __threadfence();
    }
    __syncthreads();
    y[global_id()] = x[gridDim.x * blockDim.x - 1 - global_id()];
}

KERNEL cub_radix_sort(int* keys, int count) {
    using Load = cub::BlockLoad<int, 128, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Sort = cub::BlockRadixSort<int, 128, 4>;
    using Store = cub::BlockStore<int, 128, 4, cub::BLOCK_STORE_TRANSPOSE>;
    __shared__ union { Load::TempStorage load; Sort::TempStorage sort; Store::TempStorage store; } storage;
    int items[4];
    Load(storage.load).Load(keys, items, count, INT_MAX);
    __syncthreads();
    Sort(storage.sort).Sort(items);
    __syncthreads();
    Store(storage.store).Store(keys, items, count);
}

KERNEL cub_merge_sort(float* keys, int count) {
    using Sort = cub::BlockMergeSort<float, 64, 3>;
    __shared__ Sort::TempStorage storage;
    float items[3];
    cub::LoadDirectBlocked(threadIdx.x, keys, items, count, INFINITY);
    Sort(storage).Sort(items, [](float a, float b) { return a < b; });
    cub::StoreDirectBlocked(threadIdx.x, keys, items, count);
}

KERNEL cub_reduce_and_histogram(const int* x, int* sums, int* bins) {
    using Reduce = cub::BlockReduce<int, 96, cub::BLOCK_REDUCE_RAKING>;
    using Partial = cub::BlockReduce<int, 96>;
    using Histogram = cub::BlockHistogram<unsigned char, 96, 1, 32>;
    __shared__ Reduce::TempStorage raking;
    __shared__ Partial::TempStorage partial;
    __shared__ Histogram::TempStorage sorting;
    __shared__ int counts[32];
    int own = x[threadIdx.x], all = Reduce(raking).Sum(own), some = Partial(partial).Sum(own, 41);
    if (threadIdx.x == 0) sums[0] = all, sums[1] = some;
    unsigned char items[1] = {(unsigned char)(own & 31)};
    Histogram(sorting).Histogram(items, counts);
    __syncthreads();
    if (threadIdx.x < 32) bins[threadIdx.x] = counts[threadIdx.x];
}

KERNEL cooperative_tiles(const int* x, int* y) {
    __shared__ int cells[256];
    auto block = cg::this_thread_block();
    cg::memcpy_async(block, cells, x, sizeof cells);
    cg::wait(block);
    int own = cells[255 - threadIdx.x];
    int sum = cg::reduce(cg::tiled_partition<128>(block), own, cg::plus<int>());
    sum += cg::inclusive_scan(cg::tiled_partition<8>(block), own);
    sum += cg::labeled_partition(cg::tiled_partition<32>(block), own & 3).size();
    y[threadIdx.x] = sum;
}

KERNEL staged_pipeline(const float* x, float* y, int batches) {
    __shared__ alignas(16) float cells[2][128];
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    auto block = cg::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    float sum = 0;
    for (int used = 0, loaded = 0; used < batches; used++) {
        for (; loaded < batches && loaded < used + 2; loaded++) {
            pipeline.producer_acquire();
            cuda::memcpy_async(block, cells[loaded % 2], x + loaded * 128, cuda::aligned_size_t<16>(512), pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        sum += cells[used % 2][127 - threadIdx.x];
        pipeline.consumer_release();
    }
    y[threadIdx.x] = sum;
}

KERNEL barrier_and_bulk_copy(const int* x, int* y) {
    __shared__ alignas(16) int cells[512];
    __shared__ cuda::barrier<cuda::thread_scope_block> full;
    if (threadIdx.x == 0) {
        init(&full, blockDim.x);
        ptx::fence_proxy_async(ptx::space_shared);
    }
    __syncthreads();
    if (threadIdx.x == 0) cuda::memcpy_async(cells, x + blockIdx.x * 512, cuda::aligned_size_t<16>(sizeof cells), full);
    full.arrive_and_wait();
    for (int i = threadIdx.x; i < 512; i += blockDim.x) cells[i] += i;
    ptx::fence_proxy_async(ptx::space_shared);
    __syncthreads();
    if (threadIdx.x == 0) {
        ptx::cp_reduce_async_bulk(ptx::space_global, ptx::space_shared, ptx::op_add, y, cells, sizeof cells);
        ptx::cp_async_bulk_commit_group();
        ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
    }
}

KERNEL __cluster_dims__(4) cluster_histogram(const int* x, int* bins) {
    __shared__ int cells[16];
    auto cluster = cg::this_cluster();
    if (threadIdx.x < 16) cells[threadIdx.x] = 0;
    cluster.sync();
    int bin = x[global_id()] & 63;
    atomicAdd(cluster.map_shared_rank(cells, bin / 16) + bin % 16, 1);
    cluster.sync();
    if (threadIdx.x < 16) atomicAdd(bins + cluster.block_rank() * 16 + threadIdx.x, cells[threadIdx.x]);
}

KERNEL __cluster_dims__(2) multicast_and_remote_stores(const __grid_constant__ TensorMap map, float* y) {
    __shared__ alignas(1024) float box[8 * 32];
    __shared__ alignas(16) int mail[64];
    __shared__ alignas(8) uint64_t full;
    auto cluster = cg::this_cluster();
    int t = threadIdx.x, peer = cluster.block_rank() ^ 1;
    if (t == 0) {
        ptx::mbarrier_init(&full, 1);
        ptx::fence_mbarrier_init(ptx::sem_release, ptx::scope_cluster);
        ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &full, sizeof box + sizeof mail);
    }
    cluster.sync();
    int corner[2] = {16, 5};
    if (t == 0 && peer == 1) ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, box, &map, corner, &full, uint16_t(3));
    ptx::st_async(cluster.map_shared_rank(mail, peer) + t, t * peer, cluster.map_shared_rank(&full, peer));
    while (!ptx::mbarrier_try_wait_parity(ptx::sem_acquire, ptx::scope_cluster, &full, 0)) {}
    for (int i = t; i < 256; i += 64) y[blockIdx.x * 256 + i] = box[i] + mail[63 - t];
    cluster.sync();
}

KERNEL wmma_gemm(const half* a, const half* b, float* c, int n, int k) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, col_major> right;
    fragment<accumulator, 16, 16, 16, float> acc;
    int row = blockIdx.x * 16, column = threadIdx.x / 32 * 16;
    fill_fragment(acc, 0.0f);
    for (int at = 0; at < k; at += 16) {
        load_matrix_sync(left, a + row * k + at, k);
        load_matrix_sync(right, b + column * k + at, k);
        mma_sync(acc, left, right, acc);
    }
    // This shows which lane holds each element.
    for (int i = 0; i < acc.num_elements; i++) acc.x[i] += threadIdx.x % 32 * 8 + i;
    store_matrix_sync(c + row * n + column, acc, n, mem_row_major);
}

KERNEL ampere_gemm(const half* a, const half* b, float* c, int k) {
    __shared__ alignas(16) half cells[3][2][32][24];
    int t = threadIdx.x, lane = t % 32, warp = t / 32, steps = k / 16;
    auto load = [&](int step) {
        const half* from = (t < 64 ? a : b) + t % 64 / 2 * k + step * 16 + t % 2 * 8;
        if (step < steps) __pipeline_memcpy_async(&cells[step % 3][t / 64][t % 64 / 2][t % 2 * 8], from, 16);
        __pipeline_commit();
    };
    float acc[2][4] = {};
    load(0), load(1);
    for (int step = 0; step < steps; step++) {
        __pipeline_wait_prior(1);
        __syncthreads();
        load(step + 2);
        unsigned r[2][4];
        for (int side = 0; side < 2; side++) {
            unsigned at = __cvta_generic_to_shared(&cells[step % 3][side][(warp >> side & 1) * 16 + lane % 16][lane / 16 * 8]);
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                         : "=r"(r[side][0]), "=r"(r[side][1]), "=r"(r[side][2]), "=r"(r[side][3]) : "r"(at));
        }
        for (int n = 0; n < 2; n++)
            asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                : "+f"(acc[n][0]), "+f"(acc[n][1]), "+f"(acc[n][2]), "+f"(acc[n][3])
                : "r"(r[0][0]), "r"(r[0][1]), "r"(r[0][2]), "r"(r[0][3]), "r"(r[1][n]), "r"(r[1][n + 2]));
    }
    for (int i = 0; i < 8; i++) c[t * 8 + i] = acc[i / 4][i % 4];
}

KERNEL __launch_bounds__(256, 1) specialised_gemm(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b, float* c, int steps) {
    __shared__ alignas(1024) half as[2][64 * 64], bs[2][16 * 64];
    __shared__ alignas(8) uint64_t full[2], empty[2];
    int t = threadIdx.x;
    if (t < 2) ptx::mbarrier_init(full + t, 1), ptx::mbarrier_init(empty + t, 1);
    __syncthreads();
    if (t >= 128) {
        for (int step = 0; t == 128 && step < steps; step++) {
            int stage = step % 2, corner[2] = {step * 64, 0};
            while (!ptx::mbarrier_try_wait_parity(empty + stage, (step / 2 & 1) ^ 1)) {}
            ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, full + stage, sizeof as[0] + sizeof bs[0]);
            ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, as[stage], &a, corner, full + stage);
            ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, bs[stage], &b, corner, full + stage);
        }
        return;
    }
    float d[8] = {};
    auto describe = [](half* at) { return __cvta_generic_to_shared(at) >> 4 | 64ull << 32 | 1ull << 62; };
    for (int step = 0; step < steps; step++) {
        while (!ptx::mbarrier_try_wait_parity(full + step % 2, step / 2 & 1)) {}
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
        for (int k = 0; k < 64; k += 16)
            asm volatile("wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7}, %8, %9, 1, 1, 1, 0, 0;"
                         : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7])
                         : "l"(describe(as[step % 2] + k)), "l"(describe(bs[step % 2] + k)));
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::: "memory");
        if (step > 0 && t == 0) ptx::mbarrier_arrive(empty + (step - 1) % 2);
    }
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    for (int i = 0; i < 8; i++) c[t * 8 + i] = d[i];
}

KERNEL math_library(const float* x, float* y, double* z) {
    float v = x[threadIdx.x];
    double w = v;
    y[threadIdx.x] = sinf(v * 1e6f) + powf(fabsf(v), 1.7f) + erff(v) + log1pf(v * v) + atan2f(v, 0.3f) + fmodf(v * 100, 3);
    z[threadIdx.x] = cos(w * 1e12) + exp(w) + cbrt(w) + tgamma(fabs(w) + 1) + rsqrt(w * w + 1) + asinh(w) + 1 / (w + 9);
}

KERNEL narrow_floats(const float* x, float* y) {
    float2 pair = {x[threadIdx.x], x[threadIdx.x + 1] * 100};
    half2 h = __float22half2_rn(pair);
    __nv_bfloat162 b = __float22bfloat162_rn(pair);
    float2 e = float2(__nv_fp8x2_e4m3(pair));
    h = __hmax2(__hfma2(h, __lowhigh2highlow(h), h), __habs2(h));
    b = __hfma2_relu(b, b, __hneg2(b));
    y[threadIdx.x] = __low2float(h) + __high2float(b) + e.x + e.y;
    atomicAdd((half2*)(y + blockDim.x) + threadIdx.x, h);
}

struct Shape {
    __device__ virtual int area() const = 0;
};
struct Square : Shape {
    int side;
    __device__ Square(int side) : side(side) {}
    __device__ int area() const override { return side * side; }
};
struct Tower : Shape {
    char floors;
    __device__ Tower(int floors) : floors(floors) {}
    __device__ __noinline__ static int moves(int n) { return n == 0 ? 0 : moves(n - 1) + 1 + moves(n / 2); }
    __device__ int area() const override { return moves(floors); }
};
__constant__ int primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};
__device__ int hits;

KERNEL calls_and_tables(const int* x, long long* y) {
    int own = x[threadIdx.x], counts[16] = {};
    Square square(own);
    Tower tower(own & 7);
    const Shape* volatile shape = own & 8 ? (Shape*)&square : &tower;
    for (int i = 0; i < 20; i++) counts[x[i] * own & 15] += primes[i & 7];
    atomicAdd(&hits, own & 1);
    __syncthreads();
    __int128 wide = (__int128)own * 0x123456789abcdefLL * own / (counts[3] + 7);
    y[threadIdx.x] = shape->area() + counts[own & 15] + hits + (long long)(wide >> 9) + __syncthreads_count(own > 0);
}

KERNEL heap(int* y) {
    int* own = (int*)malloc(4 * (threadIdx.x + 1));
    for (int i = 0; i <= threadIdx.x; i++) own[i] = i * i;
    y[threadIdx.x] = own[threadIdx.x / 2];
    free(own);
}

KERNEL filter(const int* x, int* counts, int* sums) {
    int own = x[global_id()];
    if (own % 3 == 0) {
        auto active = cg::coalesced_threads();
        int first = active.thread_rank() == 0 ? atomicAdd(counts, active.size()) : 0;
        atomicMax(counts + 1, active.shfl(first, 0) + active.thread_rank());
    }
    unsigned peers = __match_any_sync(~0u, own & 7);
    int sum = __reduce_add_sync(peers, own);
    if (__ffs(peers) - 1 == threadIdx.x % 32) atomicAdd(sums + (own & 7), sum);
}
