#pragma once

#include "kernels/cells.h"
#include "kernels/cells_back.h"
#include "kernels/correlate.h"
#include "kernels/elementwise.h"
#include "kernels/gemm.h"
#include "kernels/int8_gemm.h"
#include "kernels/kernels.h"
#include "kernels/outer_sum.h"
#include "kernels/row_statistics.h"

namespace rondel::kernels {

// The table for a vector-traits type, such as Native in target.cpp. Keep that type in an unnamed
// namespace, so that each instruction set's code stays in its own file.
template <class V>
constexpr Kernels make_kernels(const char* name, GemmFunction gemm_vnni = nullptr) {
  return {.name = name,
          .lanes = V::kLanes,
          .gemm = GemmKernel<V>::run,
          .gemm_f16 = GemmKernel<V, Precision::kF16>::run,
          .gemm_bf16 = GemmKernel<V, Precision::kBf16>::run,
          .gemm_int8 = Int8GemmKernel<V>::run,
          .gemm_vnni = gemm_vnni,
          .cell = CellKernel<V>::run,
          .correlate = CorrelateKernel<V>::run,
          .unary = Elementwise<V>::unary,
          .binary = Elementwise<V>::binary,
          .map_run = Elementwise<V>::map_run,
          .sum_rows = RowStatistics<V>::sum_rows,
          .softmax = RowStatistics<V>::softmax,
          .layer_norm = RowStatistics<V>::layer_norm,
          .cell_back = CellBackKernel<V>::run,
          .outer_sum = OuterSumKernel<V>::run};
}

}  // namespace rondel::kernels
