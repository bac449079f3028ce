// A cell's gates backwards. The step forwards left the slopes, so there are only products to take.
#pragma once

#include "kernels/kernels.h"

namespace rondel::kernels {

template <class V>
class CellBackKernel {
 public:
  [[gnu::flatten]] static void run(const CellStepBack& step) noexcept {
    const CellStepBack s = step;  // A copy, which the stores cannot alias.
    switch (s.kind) {
      case CellKind::kLstm:  // Slopes: to the four gates, from c to the old c, and from h to c.
        return each<CellKind::kLstm>(s, [&](const Units& u, Vec dh) {
          const Vec dc = V::mul_add(dh, u.slope(5), V::load(s.out[1] + u.at));
          for (Index gate = 0; gate < 4; ++gate)
            u.give(gate, (gate == 1 ? dh : dc) * u.slope(gate));
          V::store(s.in[1] + u.at, dc * u.slope(4));
        });
      case CellKind::kGru:  // To the three gates, then r and z themselves.
        return each<CellKind::kGru>(s, [&](const Units& u, Vec dh) {
          for (Index gate = 0; gate < 3; ++gate) {
            const Vec d = dh * u.slope(gate);
            u.give(gate, d);
            V::store(s.product + 3 * u.at + gate * V::kLanes, gate == 2 ? d * u.slope(3) : d);
          }
          V::store(s.in[0] + u.at, dh * u.slope(4));
        });
      case CellKind::kGruReset:  // From z to its gate, and from r·h to r's gate and to h.
        return each<CellKind::kGruReset>(s, [&](const Units& u, Vec d) {
          u.give(0, V::load(s.out[1] + u.at) * u.slope(0));
          u.give(1, d * u.slope(1));
          V::store(s.in[0] + u.at, d * u.slope(2));
        });
      case CellKind::kGruBlend:  // To the gate, to z, and to the old h.
        return each<CellKind::kGruBlend>(s, [&](const Units& u, Vec dh) {
          u.give(0, dh * u.slope(0));
          V::store(s.in[1] + u.at, dh * u.slope(1));
          V::store(s.in[2] + u.at, dh * u.slope(2));
        });
      case CellKind::kTanh:
        return each<CellKind::kTanh>(s, [](const Units& u, Vec dh) { u.give(0, dh * u.slope(0)); });
    }
  }

 private:
  using Vec = typename V::Vec;

  // One vector of units.
  struct Units {
    const float* slopes;
    float* gates;
    Index at;

    [[nodiscard]] Vec slope(Index index) const { return V::load(slopes + index * V::kLanes); }
    void give(Index gate, Vec x) const { V::store(gates + gate * V::kLanes, x); }
  };

  // Calls f(units, the whole gradient of the first output).
  template <CellKind kKind, class F>
  static void each(const CellStepBack& s, const F& f) {
    constexpr Index kSlopes = slope_count(kKind);
    constexpr Index kGates = gate_count(kKind);
    for (Index at = s.units.begin; at < s.units.end; at += V::kLanes) {
      const Vec first = V::load(s.out[0] + at);
      f(Units{s.slopes + at * kSlopes, s.projected + at * kGates, at},
        s.more != nullptr ? first + V::load(s.more + at) : first);
    }
  }
};

}  // namespace rondel::kernels
