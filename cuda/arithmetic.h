// Functions of single floats, for the GPU and the simulator alike. NaN passes through all of them.
#pragma once

#include <cmath>

#include "kernels/kernels.h"

#ifdef __CUDACC__
#define RONDEL_KERNEL_CODE __device__ __forceinline__
#define RONDEL_UNROLL_2 _Pragma("unroll 2")
#define RONDEL_UNROLL_4 _Pragma("unroll 4")
#else
#define RONDEL_KERNEL_CODE inline
#define RONDEL_UNROLL_2
#define RONDEL_UNROLL_4
#endif

namespace rondel::cuda {

RONDEL_KERNEL_CODE float sigmoid(float x) { return 1 / (1 + expf(-x)); }

RONDEL_KERNEL_CODE float clip(float x, float low, float high) {
  const float raised = x < low ? low : x;
  return raised > high ? high : raised;
}

// NaN for a function that is not here, which is how the planner knows to leave it on the CPU.
RONDEL_KERNEL_CODE float evaluate(const kernels::Unary& f, float x) {
  using Kind = kernels::UnaryKind;
  switch (f.kind) {
    case Kind::kIdentity:
      return x;
    case Kind::kAbs:
      return fabsf(x);
    case Kind::kAffine:
      return f.alpha * x + f.beta;
    case Kind::kCeil:
      return ceilf(x);
    case Kind::kClip:
      return clip(x, f.alpha, f.beta);
    case Kind::kElu:
      return x < 0 ? f.alpha * (expf(x) - 1) : x;
    case Kind::kExp:
      return expf(x);
    case Kind::kFloor:
      return floorf(x);
    case Kind::kHardSigmoid:
      return clip(f.alpha * x + f.beta, 0, 1);
    case Kind::kHardSwish:
      return x * clip(f.alpha * x + f.beta, 0, 1);
    case Kind::kLeakyRelu:
      return x < 0 ? f.alpha * x : x;
    case Kind::kNeg:
      return -x;
    case Kind::kReciprocal:
      return 1 / x;
    case Kind::kRelu:
      return x < 0 ? 0 : x;
    case Kind::kScaledTanh:
      return f.alpha * tanhf(f.beta * x);
    case Kind::kSigmoid:
      return sigmoid(x);
    case Kind::kSoftsign:
      return x / (1 + fabsf(x));
    case Kind::kSqrt:
      return sqrtf(x);
    case Kind::kSquare:
      return x * x;
    case Kind::kSwish:
      return x * sigmoid(x);
    case Kind::kTanh:
      return tanhf(x);
    case Kind::kThresholdedRelu:
      return x <= f.alpha ? 0 : x;
    default:
      return NAN;
  }
}

// Likewise.
RONDEL_KERNEL_CODE float evaluate(kernels::BinaryKind kind, float a, float b) {
  using Kind = kernels::BinaryKind;
  switch (kind) {
    case Kind::kAdd:
      return a + b;
    case Kind::kSub:
      return a - b;
    case Kind::kMul:
      return a * b;
    case Kind::kDiv:
      return a / b;
    case Kind::kMin:
      return b < a || std::isnan(b) ? b : a;
    case Kind::kMax:
      return b > a || std::isnan(b) ? b : a;
    case Kind::kPRelu:
      return a < 0 ? a * b : a;
    default:
      return NAN;
  }
}

}  // namespace rondel::cuda
