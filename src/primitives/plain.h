// Helpers for operators whose kernel is a plain loop.
#pragma once

#include "primitives/builder.h"

namespace rondel::ops {

// A primitive that is fixed to the shapes at hand, from run(call, step).
[[nodiscard]] OpaquePrimitive plain_primitive(std::function<void(const Call&, Index)> run,
                                              double step_ns, Index scratch_bytes = 0);

// Calls `visitor` with a float or a double.
template <class Visitor>
auto visit_float(DType dtype, Visitor&& visitor) {
  return dtype == DType::kFloat32 ? visitor(float{}) : visitor(double{});
}

// The type among float32, float64, int64 and uint64 that holds every value of `dtype`. A loop that
// is written for those four serves them all.
[[nodiscard]] DType roomy_type(DType dtype) noexcept;

template <class Visitor>
auto visit_roomy(DType roomy, Visitor&& visitor) {
  if (roomy == DType::kInt64) return visitor(std::int64_t{});
  if (roomy == DType::kUint64) return visitor(std::uint64_t{});
  return visit_float(roomy, visitor);
}

// x · y for any type but float32, on [..., rows, depth] and [..., depth, columns] or its transpose.
ValueId plain_product(Builder& b, ValueId x, ValueId y, bool y_is_transposed);

}  // namespace rondel::ops
