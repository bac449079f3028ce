// One step of a recurrent cell: the recurrent product, then its gates while that is still in L1.
#pragma once

#include "kernels/gemm.h"
#include "kernels/kernels.h"
#include "kernels/vector_math.h"

namespace rondel::kernels {

template <class V>
class CellKernel {
 public:
  static void run(const CellStep& step) noexcept {
    switch (step.kind) {
      case CellKind::kLstm:
        return lstm(step);
      case CellKind::kGru:
        return gru(step);
      case CellKind::kGruReset:
        return gru_reset(step);
      case CellKind::kGruBlend:
        return gru_blend(step);
      case CellKind::kTanh:
        return plain(step);
    }
  }

 private:
  using Vec = typename V::Vec;
  using Math = VectorMath<V>;

  // One vector of units in one row.
  struct Units {
    const float* projected;
    const float* product;
    Index at;  // Within a state.

    [[nodiscard]] Vec from_input(Index gate) const { return V::load(projected + gate * V::kLanes); }
    [[nodiscard]] Vec from_state(Index gate) const { return V::load(product + gate * V::kLanes); }
    [[nodiscard]] Vec sum(Index gate) const { return from_input(gate) + from_state(gate); }
  };

  // Runs each of `passes` over a row's units in turn. A cell with two activations in series takes
  // two passes, because the processor overlaps short independent chains far better than long ones.
  template <CellKind kKind, class... Passes>
  [[gnu::always_inline]] static void step_with(const CellStep& s, const Passes&... passes) {
    constexpr Index kGates = gate_count(kKind);
    (s.gemm != nullptr ? s.gemm : GemmKernel<V>::run)(
        {.a = {s.in[0], s.width},
         .weights = s.weights,
         .bias = s.bias,
         .c = s.product,
         .rows = s.rows,
         .depth = s.depth,
         .columns = {s.units.begin * kGates, s.units.end * kGates},
         .backwards = s.backwards,
         .places = s.places});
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

  // (1 - z)·candidate + z·old
  static Vec blend(Vec z, Vec candidate, Vec old) {
    return V::mul_add(z, old - candidate, candidate);
  }

  [[gnu::flatten]] static void lstm(const CellStep& s) noexcept {
    const float* old_c = s.in[1];
    float* h = s.out[0];
    float* c = s.out[1];
    step_with<CellKind::kLstm>(
        s,
        [=](const Units& u) {
          const Vec added = Math::gate(u.sum(0)) * Math::tanh(u.sum(3));
          V::store(c + u.at, V::mul_add(Math::gate(u.sum(2)), V::load(old_c + u.at), added));
        },
        [=](const Units& u) {
          V::store(h + u.at, Math::gate(u.sum(1)) * Math::tanh(V::load(c + u.at)));
        });
  }

  [[gnu::flatten]] static void gru(const CellStep& s) noexcept {
    const float* old_h = s.in[0];
    float* h = s.out[0];
    step_with<CellKind::kGru>(
        s,
        [=](const Units& u) {  // Parks the candidate's argument in h.
          V::store(h + u.at, V::mul_add(Math::gate(u.sum(1)), u.from_state(2), u.from_input(2)));
        },
        [=](const Units& u) {
          const Vec candidate = Math::tanh(V::load(h + u.at));
          V::store(h + u.at, blend(Math::gate(u.sum(0)), candidate, V::load(old_h + u.at)));
        });
  }

  [[gnu::flatten]] static void gru_reset(const CellStep& s) noexcept {
    step_with<CellKind::kGruReset>(s, [&](const Units& u) {
      V::store(s.out[0] + u.at, Math::gate(u.sum(1)) * V::load(s.in[0] + u.at));
      V::store(s.out[1] + u.at, Math::gate(u.sum(0)));
    });
  }

  [[gnu::flatten]] static void gru_blend(const CellStep& s) noexcept {
    step_with<CellKind::kGruBlend>(s, [&](const Units& u) {
      V::store(s.out[0] + u.at,
               blend(V::load(s.in[1] + u.at), Math::tanh(u.sum(0)), V::load(s.in[2] + u.at)));
    });
  }

  [[gnu::flatten]] static void plain(const CellStep& s) noexcept {
    step_with<CellKind::kTanh>(
        s, [&](const Units& u) { V::store(s.out[0] + u.at, Math::tanh(u.sum(0))); });
  }
};

}  // namespace rondel::kernels
