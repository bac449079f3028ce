// One step of a recurrent cell: the recurrent product, then its gates while that is still in L1.
#pragma once

#include "kernels/cell_math.h"
#include "kernels/gemm.h"
#include "kernels/kernels.h"

namespace rondel::kernels {

template <class V>
class CellKernel {
 public:
  static void run(const CellStep& step) noexcept {
    step.slopes == nullptr ? run_kind<false>(step) : run_kind<true>(step);
  }

 private:
  using Vec = typename V::Vec;
  using Math = CellMath<V>;

  template <bool kSlopes>
  static void run_kind(const CellStep& step) noexcept {
    switch (step.kind) {
      case CellKind::kLstm:
        return lstm<kSlopes>(step);
      case CellKind::kGru:
        return gru<kSlopes>(step);
      case CellKind::kGruReset:
        return gru_reset<kSlopes>(step);
      case CellKind::kGruBlend:
        return gru_blend<kSlopes>(step);
      case CellKind::kTanh:
        return plain<kSlopes>(step);
    }
  }

  // One vector of units in one row.
  struct Units {
    const float* projected;
    const float* product;
    Index at;  // Within a state.

    [[nodiscard]] Vec from_input(Index gate) const { return V::load(projected + gate * V::kLanes); }
    [[nodiscard]] Vec from_state(Index gate) const { return V::load(product + gate * V::kLanes); }
    [[nodiscard]] Vec sum(Index gate) const { return from_input(gate) + from_state(gate); }
  };

  // See kMaxSplitDepth. Weights this few are always float.
  template <Index kDepth>
  [[gnu::noinline]] static void split_product(const Gemm& product) noexcept {
    const Gemm g = product;  // A copy, which the compiler knows that no store changes.
    constexpr Index kPanel = 2 * V::kLanes;
    for (Index row = 0; row < g.rows; ++row) {
      const RowPlace place = ProductTiles<V>::place_of(g, row);
      Vec x[kDepth];
#pragma GCC unroll 16
      for (Index k = 0; k < kDepth; ++k) x[k] = V::splat(k < g.depth ? g.a.data[place.a + k] : 0);
      for (Index column = g.columns.begin; column < g.columns.end; column += V::kLanes) {
        const float* w = static_cast<const float*>(g.weights) + column / kPanel * kPanel * g.depth +
                         column % kPanel;
        Vec sums[2] = {g.bias != nullptr ? V::load(g.bias + column) : V::splat(0), V::splat(0)};
#pragma GCC unroll 16
        for (Index k = 0; k < kDepth; ++k) {
          if (k < g.depth) sums[k % 2] = V::mul_add(x[k], V::load(w + k * kPanel), sums[k % 2]);
        }
        V::store(g.c.data + place.c + column, sums[0] + sums[1]);
      }
    }
  }

  // Runs each of `passes` over a row's units in turn. A cell with two activations in series takes
  // two passes, because the processor overlaps short independent chains far better than long ones.
  template <CellKind kKind, class... Passes>
  [[gnu::always_inline]] static void step_with(const CellStep& s, const Passes&... passes) {
    constexpr Index kGates = gate_count(kKind);
    if (s.weights != nullptr) {
      const GemmFunction in_order = s.gemm != nullptr ? s.gemm : GemmKernel<V>::run;
      const GemmFunction split = s.depth <= 8 ? split_product<8> : split_product<kMaxSplitDepth<V>>;
      (s.depth <= kMaxSplitDepth<V> ? split : in_order)(
          {.a = {s.in[0], s.width},
           .weights = s.weights,
           .bias = s.bias,
           .c = s.product,
           .rows = s.rows,
           .depth = s.depth,
           .columns = {s.units.begin * kGates, s.units.end * kGates},
           .backwards = s.backwards,
           .places = s.places});
    }
    const Index end = s.units.end;
    for (Index row = 0; row < s.rows; ++row) {
      const auto [at, in_product] =
          s.places != nullptr ? s.places[row] : RowPlace{row * s.width, row * s.product.stride};
      const float* projected = s.projected + at * kGates;
      const float* product = s.product.data + in_product;
      const auto run_pass = [&, at = at](const auto& pass) {
        for (Index unit = s.units.begin; unit < end; unit += V::kLanes) {
          pass(Units{projected + unit * kGates, product + unit * kGates, at + unit});
        }
      };
      (run_pass(passes), ...);
    }
  }

  // The derivatives of a gate and of tanh, from their results.
  static Vec gate_slope(Vec y) { return y * (V::splat(1) - y); }
  static Vec tanh_slope(Vec y) { return V::splat(1) - y * y; }

  // Where a vector of units has its slopes. CellBackKernel says what each is.
  template <CellKind kKind>
  struct Slopes {
    Slopes(float* all, const Units& u) : first(all + u.at * slope_count(kKind)) {}
    void set(Index slope, Vec x) const { V::store(first + slope * V::kLanes, x); }
    [[nodiscard]] Vec get(Index slope) const { return V::load(first + slope * V::kLanes); }

    float* first;
  };

  template <bool kSlopes>
  [[gnu::flatten]] static void lstm(const CellStep& s) noexcept {
    const float* old_c = s.in[1];
    float* h = s.out[0];
    float* c = s.out[1];
    float* all_slopes = s.slopes;
    step_with<CellKind::kLstm>(
        s,
        [=](const Units& u) {
          const Vec i = Math::gate(u.sum(0));
          const Vec g = Math::tanh(u.sum(3));
          const Vec f = Math::gate(u.sum(2));
          const Vec old = V::load(old_c + u.at);
          V::store(c + u.at, Math::next_cell(i, g, f, old));
          if (!kSlopes) return;
          const Slopes<CellKind::kLstm> slopes(all_slopes, u);
          slopes.set(0, g * gate_slope(i));
          slopes.set(2, old * gate_slope(f));
          slopes.set(3, i * tanh_slope(g));
          slopes.set(4, f);
        },
        [=](const Units& u) {
          const Vec o = Math::gate(u.sum(1));
          const Vec cell = V::load(c + u.at);
          V::store(h + u.at, Math::gated_tanh(o, cell));
          if (!kSlopes) return;
          const Vec squashed = Math::tanh(cell);
          const Slopes<CellKind::kLstm> slopes(all_slopes, u);
          slopes.set(1, squashed * gate_slope(o));
          slopes.set(5, o * tanh_slope(squashed));
        });
  }

  template <bool kSlopes>
  [[gnu::flatten]] static void gru(const CellStep& s) noexcept {
    const float* old_h = s.in[0];
    float* h = s.out[0];
    float* all_slopes = s.slopes;
    step_with<CellKind::kGru>(
        s,
        [=](const Units& u) {  // Parks the candidate's argument in h.
          const Vec r = Math::gate(u.sum(1));
          V::store(h + u.at, V::mul_add(r, u.from_state(2), u.from_input(2)));
          if (kSlopes) Slopes<CellKind::kGru>(all_slopes, u).set(3, r);
        },
        [=](const Units& u) {
          const Vec argument = V::load(h + u.at);
          const Vec z = Math::gate(u.sum(0));
          const Vec old = V::load(old_h + u.at);
          V::store(h + u.at, Math::blend_tanh(z, argument, old));
          if (!kSlopes) return;
          const Vec candidate = Math::tanh(argument);
          const Slopes<CellKind::kGru> slopes(all_slopes, u);
          const Vec to_candidate = (V::splat(1) - z) * tanh_slope(candidate);
          slopes.set(0, (old - candidate) * gate_slope(z));
          slopes.set(1, to_candidate * u.from_state(2) * gate_slope(slopes.get(3)));
          slopes.set(2, to_candidate);
          slopes.set(4, z);
        });
  }

  template <bool kSlopes>
  [[gnu::flatten]] static void gru_reset(const CellStep& s) noexcept {
    step_with<CellKind::kGruReset>(s, [&](const Units& u) {
      const Vec r = Math::gate(u.sum(1));
      const Vec z = Math::gate(u.sum(0));
      const Vec old = V::load(s.in[0] + u.at);
      V::store(s.out[0] + u.at, r * old);
      V::store(s.out[1] + u.at, z);
      if (!kSlopes) return;
      const Slopes<CellKind::kGruReset> slopes(s.slopes, u);
      slopes.set(0, gate_slope(z));
      slopes.set(1, old * gate_slope(r));
      slopes.set(2, r);
    });
  }

  template <bool kSlopes>
  [[gnu::flatten]] static void gru_blend(const CellStep& s) noexcept {
    step_with<CellKind::kGruBlend>(s, [&](const Units& u) {
      const Vec z = V::load(s.in[1] + u.at);
      const Vec argument = u.sum(0);
      const Vec old = V::load(s.in[2] + u.at);
      V::store(s.out[0] + u.at, Math::blend_tanh(z, argument, old));
      if (!kSlopes) return;
      const Vec candidate = Math::tanh(argument);
      const Slopes<CellKind::kGruBlend> slopes(s.slopes, u);
      slopes.set(0, (V::splat(1) - z) * tanh_slope(candidate));
      slopes.set(1, old - candidate);
      slopes.set(2, z);
    });
  }

  template <bool kSlopes>
  [[gnu::flatten]] static void plain(const CellStep& s) noexcept {
    step_with<CellKind::kTanh>(s, [&](const Units& u) {
      const Vec h = Math::tanh(u.sum(0));
      V::store(s.out[0] + u.at, h);
      if (kSlopes) V::store(s.slopes + u.at, tanh_slope(h));
    });
  }
};

}  // namespace rondel::kernels
