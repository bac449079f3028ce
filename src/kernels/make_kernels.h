#pragma once

#include "kernels/cells.h"
#include "kernels/cells_back.h"
#include "kernels/correlate.h"
#include "kernels/depthwise.h"
#include "kernels/dots.h"
#include "kernels/elementwise.h"
#include "kernels/float16.h"
#include "kernels/float64_gemm.h"
#include "kernels/gemm.h"
#include "kernels/kernels.h"
#include "kernels/outer_sum.h"
#include "kernels/pool.h"
#include "kernels/reduce.h"
#include "kernels/rounded_gemm.h"
#include "kernels/row_statistics.h"
#include "kernels/small_cells.h"
#include "kernels/transpose.h"
#include "kernels/unpacked_gemm.h"
#include "kernels/winograd.h"

namespace rondel::kernels {

// The table for a vector-traits type, such as Native in target.cpp. Keep that type in an unnamed
// namespace, so that each instruction set's code stays in its own file.
template <class V>
constexpr Kernels make_kernels(const char* name, GemmFunction gemm_vnni = nullptr,
                               GemmFunction gemm_int16_vnni = nullptr) {
  return {.name = name,
          .lanes = V::kLanes,
          .gemm = GemmKernel<V>::run,
          .gemm_f16 = GemmKernel<V, Precision::kF16>::run,
          .gemm_bf16 = GemmKernel<V, Precision::kBf16>::run,
          .gemm_int8 = RoundedGemmKernel<V, Precision::kInt8>::run,
          .gemm_vnni = gemm_vnni,
          .gemm_int16 = RoundedGemmKernel<V, Precision::kInt16>::run,
          .gemm_int16_vnni = gemm_int16_vnni,
          .gemm_dots = DotKernel<V>::run,
          .gemm_unpacked = UnpackedGemmKernel<V>::run,
          .gemm_float64 = Float64GemmKernel<V>::run,
          .cell = CellKernel<V>::run,
          .cell_block = SmallCellKernel<V>::find,
          .correlate = CorrelateKernel<V>::run,
          .unary = Elementwise<V>::unary,
          .binary = Elementwise<V>::binary,
          .map_run = Elementwise<V>::map_run,
          .reduce = ReduceKernel<V>::reduce,
          .find_extremes = ReduceKernel<V>::find_extremes,
          .transpose = TransposeKernel<V>::run,
          .to_float16 = Float16Kernel<V>::narrow,
          .from_float16 = Float16Kernel<V>::widen,
          .pool = PoolKernel<V>::run,
          .max_of_squares = PoolKernel<V>::max_of_squares,
          .depthwise = DepthwiseKernel<V>::run,
          .winograd_input = WinogradKernel<V>::transform_input,
          .winograd_output = WinogradKernel<V>::transform_output,
          .softmax = RowStatistics<V>::softmax,
          .layer_norm = RowStatistics<V>::layer_norm,
          .cell_back = CellBackKernel<V>::run,
          .outer_sum = OuterSumKernel<V>::run};
}

}  // namespace rondel::kernels
