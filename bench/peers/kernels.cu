// The benchmark's TypeScript kernels, as they would be written in CUDA C++.

extern "C" __global__ void increment(float* values, int length) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < length) values[i] += 1.0f;
}

extern "C" __global__ void twice(float* values, int length) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < length) values[i] *= 2.0f;
}

extern "C" __global__ void saxpy(const float* __restrict__ x, const float* __restrict__ y, float* __restrict__ to,
                                 float a, int length) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < length) to[i] = a * x[i] + y[i];
}

// Four elements a thread, for lengths that are multiples of four.
extern "C" __global__ void saxpy4(const float4* __restrict__ x, const float4* __restrict__ y, float4* __restrict__ to,
                                  float a, int length) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= length) return;
  float4 p = x[i], q = y[i];
  to[i] = make_float4(a * p.x + q.x, a * p.y + q.y, a * p.z + q.z, a * p.w + q.w);
}

__device__ float diffused(const float* from, int i, int width, float rate) {
  return from[i] + rate * (from[i - 1] + from[i + 1] + from[i - width] + from[i + width] - 4.0f * from[i]);
}

extern "C" __global__ void diffuse(const float* __restrict__ from, float* __restrict__ to, float rate, int height,
                                   int width) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  int i = y * width + x;
  bool edge = y == 0 || x == 0 || y == height - 1 || x == width - 1;
  to[i] = edge ? from[i] : diffused(from, i, width, rate);
}

// One shard of a ring, with a halo row before and after its own rows. Given its neighbours' halo rows, it also
// stores its edges there.
extern "C" __global__ void diffuseShard(const float* __restrict__ from, float* __restrict__ to, float* above,
                                        float* below, float rate, int rows, int width) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y;
  if (x >= width) return;
  int i = (y + 1) * width + x;
  float value = x == 0 || x == width - 1 ? from[i] : diffused(from, i, width, rate);
  to[i] = value;
  if (above && y == 0) above[x] = value;
  if (below && y == rows - 1) below[x] = value;
}
