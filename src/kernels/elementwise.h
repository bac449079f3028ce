// Functions of one or two operands, over strided rows.
#pragma once

#include "kernels/kernels.h"
#include "kernels/vector_math.h"

namespace rondel::kernels {

// How the lanes of one vector are fetched: all of them, or the first few at the end of a short row.
template <class V>
struct WholeVector {
  Index at;
  [[nodiscard]] auto operator()(const float* row) const { return V::load(row + at); }
};
template <class V>
struct PartVector {
  Index lanes;
  [[nodiscard]] auto operator()(const float* row) const { return V::load_n(row, lanes); }
};

// y[i] = f(fetch at i). A ragged end is a whole vector that overlaps the one before it. It is
// computed first and stored last, so y may be one of the inputs.
template <class V, class F>
[[gnu::always_inline]] inline void map_row(float* y, Index columns, const F& f) {
  if (columns < V::kLanes) return V::store_n(y, f(PartVector<V>{columns}), columns);
  const Index last = columns - V::kLanes;
  const auto end = f(WholeVector<V>{last});
  for (Index i = 0; i < last; i += V::kLanes) V::store(y + i, f(WholeVector<V>{i}));
  V::store(y + last, end);
}

// Both give NaN if either operand is.
template <class V, class Vec>
[[gnu::always_inline]] inline Vec smaller(Vec a, Vec b) {
  return V::if_nan(b, V::at_most(a, b));
}
template <class V, class Vec>
[[gnu::always_inline]] inline Vec larger(Vec a, Vec b) {
  return V::if_nan(b, V::at_least(a, b));
}

template <class V>
class Elementwise {
 public:
  [[gnu::noinline]] static void unary(const Unary& op, In x, Out y, Index rows,
                                      Index columns) noexcept {
    const auto map = [&](const auto& f) { map_unary(x, y, rows, columns, f); };
    const Vec alpha = V::splat(op.alpha);
    const Vec beta = V::splat(op.beta);
    const Vec zero = V::splat(0);
    const Vec one = V::splat(1);
    const auto hard_sigmoid = [=](Vec v) { return Math::clip(V::mul_add(v, alpha, beta), 0, 1); };
    switch (op.kind) {
      case UnaryKind::kIdentity:
        return map([](Vec v) { return v; });
      case UnaryKind::kAbs:
        return map([](Vec v) { return V::abs(v); });
      case UnaryKind::kAcos:
        return map([](Vec v) { return Math::acos(v); });
      case UnaryKind::kAffine:
        return map([=](Vec v) { return V::mul_add(v, alpha, beta); });
      case UnaryKind::kAsin:
        return map([](Vec v) { return Math::asin(v); });
      case UnaryKind::kAtan:
        return map([](Vec v) { return Math::atan(v); });
      case UnaryKind::kCeil:
        return map([](Vec v) { return V::ceil(v); });
      case UnaryKind::kClip:
        return map([=](Vec v) { return V::at_most(V::at_least(v, alpha), beta); });
      case UnaryKind::kCos:
        return map([](Vec v) { return Math::template sine<true>(v); });
      case UnaryKind::kElu:
        return map([=](Vec v) { return V::if_less(v, zero, alpha * (Math::exp(v) - one), v); });
      case UnaryKind::kErf:
        return map([](Vec v) { return Math::erf(v); });
      case UnaryKind::kExp:
        return map([](Vec v) { return Math::exp(v); });
      case UnaryKind::kFloor:
        return map([](Vec v) { return V::floor(v); });
      case UnaryKind::kGelu:
        return map([=](Vec v) {
          return v * V::splat(0.5F) * (one + Math::erf(v * V::splat(0.707106781F)));
        });
      case UnaryKind::kHardSigmoid:
        return map(hard_sigmoid);
      case UnaryKind::kHardSwish:
        return map([=](Vec v) { return v * hard_sigmoid(v); });
      case UnaryKind::kLeakyRelu:
        return map([=](Vec v) { return V::if_less(v, zero, v * alpha, v); });
      case UnaryKind::kLog:
        return map([](Vec v) { return Math::log(v); });
      case UnaryKind::kNeg:
        return map([](Vec v) { return v * V::splat(-1); });
      case UnaryKind::kReciprocal:
        return map([=](Vec v) { return one / v; });
      case UnaryKind::kRelu:
        return map([=](Vec v) { return V::at_least(v, zero); });
      case UnaryKind::kRound:
        return map([](Vec v) { return Math::round(v); });
      case UnaryKind::kScaledTanh:
        return map([=](Vec v) { return alpha * Math::tanh(beta * v); });
      case UnaryKind::kSigmoid:
        return map([](Vec v) { return Math::sigmoid(v); });
      case UnaryKind::kSign:
        return map([=](Vec v) { return V::if_less(zero, V::abs(v), V::copy_sign(one, v), v); });
      case UnaryKind::kSin:
        return map([](Vec v) { return Math::template sine<false>(v); });
      case UnaryKind::kSoftplus:
        return map([](Vec v) { return Math::softplus(v); });
      case UnaryKind::kSoftsign:
        return map([=](Vec v) { return v / (one + V::abs(v)); });
      case UnaryKind::kSqrt:
        return map([](Vec v) { return V::sqrt(v); });
      case UnaryKind::kSquare:
        return map([](Vec v) { return v * v; });
      case UnaryKind::kSwish:
        return map([](Vec v) { return Math::swish(v); });
      case UnaryKind::kTanh:
        return map([](Vec v) { return bounded_tanh(v); });
      case UnaryKind::kThresholdedRelu:
        return map([=](Vec v) { return V::if_nan(v, V::if_less(alpha, v, v, zero)); });
    }
  }

  [[gnu::noinline]] static void binary(BinaryKind kind, const BinaryInput& a, const BinaryInput& b,
                                       Out y, Index rows, Index columns) noexcept {
    const auto map = [&](const auto& f) {
      if (a.one_per_row && b.one_per_row) {
        map_binary<true, true>(a.rows, b.rows, y, rows, columns, f);
      } else if (a.one_per_row) {
        map_binary<true, false>(a.rows, b.rows, y, rows, columns, f);
      } else if (b.one_per_row) {
        map_binary<false, true>(a.rows, b.rows, y, rows, columns, f);
      } else {
        map_binary<false, false>(a.rows, b.rows, y, rows, columns, f);
      }
    };
    switch (kind) {
      case BinaryKind::kAdd:
        return map([](Vec u, Vec v) { return u + v; });
      case BinaryKind::kSub:
        return map([](Vec u, Vec v) { return u - v; });
      case BinaryKind::kMul:
        return map([](Vec u, Vec v) { return u * v; });
      case BinaryKind::kDiv:
        return map([](Vec u, Vec v) { return u / v; });
      case BinaryKind::kMin:
        return map([](Vec u, Vec v) { return smaller<V>(u, v); });
      case BinaryKind::kMax:
        return map([](Vec u, Vec v) { return larger<V>(u, v); });
      case BinaryKind::kPRelu:
        return map([](Vec u, Vec v) { return V::if_less(u, V::splat(0), u * v, u); });
    }
  }

  [[gnu::flatten]] static void map_run(const MapInstruction* instructions, Index count,
                                       float* const* bases) noexcept {
    for (const MapInstruction* next = instructions; next != instructions + count; ++next) {
      const PlaneMap& map = next->map;
      const float* a = bases[next->inputs[0].base] + next->inputs[0].offset;
      const float* b = bases[next->inputs[1].base] + next->inputs[1].offset;
      float* y = bases[next->output.base] + next->output.offset;
      if (run_in_line(map, a, b, y)) continue;
      if (map.is_binary) {
        binary(map.binary, {{a, map.row_strides[0]}, map.one_per_row[0]},
               {{b, map.row_strides[1]}, map.one_per_row[1]}, {y, map.columns}, map.rows,
               map.columns);
      } else {
        unary(map.unary, {a, map.row_strides[0]}, {y, map.columns}, map.rows, map.columns);
      }
    }
  }

 private:
  using Vec = typename V::Vec;
  using Math = VectorMath<V>;

  // The fit can pass 1 by a rounding error.
  [[gnu::always_inline]] static Vec bounded_tanh(Vec x) { return Math::clip(Math::tanh(x), -1, 1); }

  // What cells are mostly made of, on one row of whole vectors. With no call between them, the
  // processor overlaps one gate with the next. False for any other map.
  [[gnu::always_inline]] static bool run_in_line(const PlaneMap& map, const float* a,
                                                 const float* b, float* y) noexcept {
    const Index columns = map.columns;
    if (map.rows != 1 || columns % V::kLanes != 0 || map.one_per_row[0] || map.one_per_row[1])
      return false;
    const auto each = [&](const auto& f) {
      for (Index i = 0; i < columns; i += V::kLanes) V::store(y + i, f(V::load(a + i), b + i));
      return true;
    };
    if (map.is_binary) {
      if (map.binary == BinaryKind::kMul)
        return each([](Vec u, const float* v) { return u * V::load(v); });
      if (map.binary == BinaryKind::kAdd)
        return each([](Vec u, const float* v) { return u + V::load(v); });
      return map.binary == BinaryKind::kSub &&
             each([](Vec u, const float* v) { return u - V::load(v); });
    }
    if (map.unary.kind == UnaryKind::kSigmoid)
      return each([](Vec u, const float*) { return Math::sigmoid(u); });
    return map.unary.kind == UnaryKind::kTanh &&
           each([](Vec u, const float*) { return bounded_tanh(u); });
  }

  template <class F>
  [[gnu::flatten]] static void map_unary(In x, Out y, Index rows, Index columns, F f) noexcept {
    for (Index row = 0; row < rows; ++row) {
      const float* from = x.data + row * x.stride;
      map_row<V>(y.data + row * y.stride, columns, [&](auto fetch) { return f(fetch(from)); });
    }
  }

  template <bool kOneA, bool kOneB, class F>
  [[gnu::flatten]] static void map_binary(In a, In b, Out y, Index rows, Index columns,
                                          F f) noexcept {
    for (Index row = 0; row < rows && columns > 0; ++row) {
      const float* u = a.data + row * a.stride;
      const float* v = b.data + row * b.stride;
      const Vec one_u = V::splat(*u);
      const Vec one_v = V::splat(*v);
      map_row<V>(y.data + row * y.stride, columns,
                 [&](auto fetch) { return f(kOneA ? one_u : fetch(u), kOneB ? one_v : fetch(v)); });
    }
  }
};

}  // namespace rondel::kernels
