// The cuda back end: the CUDA runtime, and the hardware's own conversions.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <stdint.h>

namespace bundle {

template <typename Software>
struct HalfFormat : Software {
  static __host__ __device__ __forceinline__ float Decode(uint16_t bits) {
    return __half2float(__half_raw{bits});
  }
  static __host__ __device__ __forceinline__ uint16_t Encode(float value) {
    return __half_raw(__float2half_rn(value)).x;
  }
};

template <typename Software>
struct BrainFormat : Software {
  static __host__ __device__ __forceinline__ float Decode(uint16_t bits) {
    return __bfloat162float(__nv_bfloat16_raw{bits});
  }
  static __host__ __device__ __forceinline__ uint16_t Encode(float value) {
    return __nv_bfloat16_raw(__float2bfloat16_rn(value)).x;
  }
};

// nvcc compiles these once for the device and once for the host.
#ifdef __CUDA_ARCH__
__device__ __forceinline__ int CountOnes(uint64_t bits) { return __popcll(bits); }
__device__ __forceinline__ int LeadingZeros(uint64_t bits) { return __clzll(bits); }
#else
__host__ __device__ inline int CountOnes(uint64_t bits) { return __builtin_popcountll(bits); }
__host__ __device__ inline int LeadingZeros(uint64_t bits) {
  return bits == 0 ? 64 : __builtin_clzll(bits);
}
#endif

}  // namespace bundle
