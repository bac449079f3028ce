// Dealing a batch's rows out to replicas, and putting their answers back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "rondel/tensor.h"

namespace rondel::remote {

using Rows = std::vector<std::int64_t>;

// For each replica, the rows whose keys hash to it. The keys are int32 or int64.
[[nodiscard]] std::vector<Rows> rows_by_replica(const Tensor& keys, std::size_t replicas);

[[nodiscard]] Tensor gather_rows(const Tensor& whole, int axis, const Rows& rows);
// `some` must have the type that gather_rows() would give.
void scatter_rows(const Tensor& some, int axis, const Rows& rows, Tensor& whole);

}  // namespace rondel::remote
