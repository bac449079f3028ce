// Primitives that compute each output element from the matching input elements, with broadcasting.
#pragma once

#include <tuple>

#include "primitives/builder.h"
#include "primitives/nest.h"

namespace rondel::ops {

class Elementwise : public Primitive {
 public:
  [[nodiscard]] AxisUse along(const Signature& node, int input, Index axis) const final {
    return along_broadcast(node, input, axis);
  }
};

// On float32, through the vector kernels.
struct UnaryMap final : Elementwise {
  explicit UnaryMap(const kernels::Unary& f) : function(f) {}
  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;
  void differentiate(Backward& d) const override;

  kernels::Unary function;
};

// Likewise.
struct BinaryMap final : Elementwise {
  explicit BinaryMap(kernels::BinaryKind k) : kind(k) {}
  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;
  void differentiate(Backward& d) const override;

  kernels::BinaryKind kind;
};

// Between float32 and float16, either way.
struct Float16Cast final : Elementwise {
  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;
  void differentiate(Backward& d) const override;
};

// On any types, with up to three inputs, through a function for one row.
class ScalarMap final : public Elementwise {
 public:
  // Each input's stride is 0 or 1.
  using Row = void (*)(const std::byte* const* inputs, const Index* strides, std::byte* output,
                       Index count);

  explicit ScalarMap(Row row, GradientRule gradient = {})
      : row_(row), gradient_(std::move(gradient)) {}
  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;
  [[nodiscard]] Row row() const noexcept { return row_; }
  void differentiate(Backward& d) const override {
    gradient_ ? gradient_(d) : Primitive::differentiate(d);
  }

 private:
  Row row_;
  GradientRule gradient_;
};

// The compiler gives this loop vectors. Those of x86-64's baseline cannot compare 64 bits or narrow
// integers, so there it needs AVX2. That has no FMA, and so gives the bits of the loop below.
template <class F, class Out, class... In>
#ifdef __x86_64__
[[gnu::target("avx2")]]
#endif
void dense_row(Index count, Out* to, const In*... from) {
  for (Index i = 0; i < count; ++i) to[i] = F{}(from[i]...);
}

[[nodiscard]] bool runs_dense_rows() noexcept;

// The Row that applies a function object F to elements of the types In.
template <class F, class... In>
void scalar_row(const std::byte* const* inputs, const Index* strides, std::byte* output,
                Index count) {
  [&]<std::size_t... kInput>(std::index_sequence<kInput...>) {
    auto* to = reinterpret_cast<std::invoke_result_t<F, In...>*>(output);
    if (count >= 16 && ((strides[kInput] == 1) && ...) && runs_dense_rows())
      return dense_row<F>(count, to, reinterpret_cast<const In*>(inputs[kInput])...);
    for (Index i = 0; i < count; ++i) {
      to[i] = F{}(reinterpret_cast<const In*>(inputs[kInput])[i * strides[kInput]]...);
    }
  }
  (std::index_sequence_for<In...>{});
}

// The Row of F, where Quick computes the same with vectors for most values. Quick does a row if it
// `takes` each element of the last input.
template <class Quick, class F, class... In>
void quick_scalar_row(const std::byte* const* inputs, const Index* strides, std::byte* output,
                      Index count) {
  constexpr std::size_t kLast = sizeof...(In) - 1;
  const auto* last =
      reinterpret_cast<const std::tuple_element_t<kLast, std::tuple<In...>>*>(inputs[kLast]);
  int refused = strides[kLast] == 0 ? 1 : 0;
  for (Index i = 0; i < count * strides[kLast]; ++i) refused |= Quick::takes(last[i]) ? 0 : 1;
  (refused != 0 ? scalar_row<F, In...> : scalar_row<Quick, In...>)(inputs, strides, output, count);
}

// `x` must be float32.
ValueId apply(Builder& b, const kernels::Unary& function, ValueId x);
// Throws Error unless the shapes broadcast.
ValueId apply(Builder& b, ScalarMap::Row row, Values inputs, DType output,
              GradientRule gradient = {});

// What a function costs for this many elements.
[[nodiscard]] double unary_ns(const kernels::Unary& function, Index elements) noexcept;

}  // namespace rondel::ops
