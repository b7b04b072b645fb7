// The reduction and the transpose of the examples, as one would write them in CUDA C++.

__device__ float warp_sum(float value) {
    for (int mask = 16; mask > 0; mask /= 2) value += __shfl_xor_sync(0xffffffff, value, mask);
    return value;
}

extern "C" __global__ void __launch_bounds__(512)
reduce(float* total, const float* __restrict__ x, int length) {
    __shared__ float sums[16];
    const int first = blockIdx.x * 512 + threadIdx.x, threads = gridDim.x * 512;
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    float sum = 0;
#pragma unroll 4
    for (int i = first; i < length / 4; i += threads) {
        const float4 four = reinterpret_cast<const float4*>(x)[i];
        sum += (four.x + four.y) + (four.z + four.w);
    }
    for (int i = (length & ~3) + first; i < length; i += threads) sum += x[i];

    sum = warp_sum(sum);
    if (lane == 0) sums[warp] = sum;
    __syncthreads();
    if (warp == 0) {
        sum = warp_sum(lane < 16 ? sums[lane] : 0);
        if (lane == 0) atomicAdd(total, sum);
    }
}

extern "C" __global__ void __launch_bounds__(256)
transpose(float* __restrict__ y, const float* __restrict__ x, int rows, int columns) {
    __shared__ float square[32][33];
    const int across = threadIdx.x, down = threadIdx.y;
    const int top = blockIdx.y * 32, left = blockIdx.x * 32;

    const float* from = x + (long long)(top + down) * columns + left + across;
#pragma unroll
    for (int step = 0; step < 32; step += 8) {
        if (top + down + step < rows && left + across < columns) {
            square[down + step][across] = from[(long long)step * columns];
        }
    }
    __syncthreads();
    float* to = y + (long long)(left + down) * rows + top + across;
#pragma unroll
    for (int step = 0; step < 32; step += 8) {
        if (left + down + step < columns && top + across < rows) {
            to[(long long)step * rows] = square[across][down + step];
        }
    }
}
