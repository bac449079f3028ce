#include "primitives/axis_reduction.h"

#include <algorithm>
#include <limits>
#include <type_traits>

#include "primitives/cost.h"
#include "primitives/scalar_functions.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

// What F gives for no elements.
template <class F, class T>
T neutral(DType dtype) {
  using Limits = std::numeric_limits<T>;
  if (std::is_same_v<F, scalar::Max>)
    return Limits::has_infinity ? -Limits::infinity() : Limits::min();
  if (std::is_same_v<F, scalar::Min> && dtype != DType::kBool) {
    return Limits::has_infinity ? Limits::infinity() : Limits::max();
  }
  return std::is_same_v<F, scalar::Add> ? 0 : 1;
}

using PlainReduction = void (*)(const kernels::Slabs&, DType, const std::byte*, std::byte*);

template <class F, class T>
void reduce_plainly(const kernels::Slabs& slabs, DType dtype, const std::byte* from,
                    std::byte* to) {
  const auto* x = reinterpret_cast<const T*>(from);
  auto* y = reinterpret_cast<T*>(to);
  const Index length = slabs.length;
  const Index inner = slabs.inner;
  for (Index slab = 0; slab < slabs.outer; ++slab, y += inner) {
    T total = neutral<F, T>(dtype);
    for (Index i = 0; i < length && inner == 1; ++i) total = F{}(total, *x++);
    std::fill_n(y, inner, total);
    for (Index i = 0; i < length && inner > 1; ++i, x += inner)
      std::transform(y, y + inner, x, y, F{});
  }
}

PlainReduction plain_reduction(kernels::BinaryKind kind, DType dtype) {
  return visit_dtype(dtype, [&]<class T>(T) -> PlainReduction {
    if (kind == kernels::BinaryKind::kAdd) return reduce_plainly<scalar::Add, T>;
    if (kind == kernels::BinaryKind::kMul) return reduce_plainly<scalar::Multiply, T>;
    if (kind == kernels::BinaryKind::kMin) return reduce_plainly<scalar::Min, T>;
    return reduce_plainly<scalar::Max, T>;
  });
}

}  // namespace

kernels::Slabs slabs_of(const Shape& shape, Range axes) {
  const Index inner = product(shape, axes.end, std::ssize(shape));
  return {nullptr,
          product(shape, 0, axes.begin),
          product(shape, axes.begin, axes.end),
          inner,
          {0, inner}};
}

kernels::Slabs share_of_slabs(kernels::Slabs all, int part, int parts,
                              Index& first_result) noexcept {
  if (parts == 1) return all;
  if (all.inner > 64 * all.outer) {
    all.columns = share_of(all.inner, part, parts, 64);
    return all;
  }
  const Range share = share_of(all.outer, part, parts, all.inner == 1 && all.length < 64 ? 16 : 1);
  all.data += share.begin * all.length * all.inner;
  all.outer = share.size();
  first_result += share.begin * all.inner;
  return all;
}

Kernel AxisReduction::compile(const Signature& node, const Target& target) const {
  const kernels::Slabs slabs = slabs_of(node.in(0).shape, axes);
  if (const DType dtype = node.out().dtype; dtype != DType::kFloat32) {
    const auto run = [=, reduce = plain_reduction(kind, dtype)](const Call& call, Index step) {
      reduce(slabs, dtype, call.in<std::byte>(0, step), call.out<std::byte>(0, step));
    };
    return {.run = each_step(run), .step_ns = cost::map_ns(node.in(0).elements(), 24)};
  }
  const float scale = is_mean ? 1 / static_cast<float>(slabs.length) : 1;
  const double step_ns = cost::map_ns(node.in(0).elements() + 16 * node.out().elements(), 2);
  const auto run = [=, how = kind, reduce = target.kernels.reduce](const Call& call, Index step) {
    const int parts = cost::parts_for(step_ns, call.threads);
    kernels::Slabs all = slabs;
    all.data = call.in<float>(0, step);
    sched::run_parts(parts, [&](int part) {
      Index first = 0;
      const kernels::Slabs share = share_of_slabs(all, part, parts, first);
      reduce(how, share, scale, call.out<float>(0, step) + first);
    });
  };
  return {.run = each_step(run), .step_ns = step_ns};
}

AxisUse AxisReduction::along(const Signature& /*node*/, int /*input*/, Index axis) const {
  if (axis >= axes.begin && axis < axes.end) return {};
  return {AxisUse::Kind::kIndependent, {axis}, axis < axes.begin ? axis : axis - axes.size()};
}

}  // namespace rondel::ops
