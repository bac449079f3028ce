// A block of steps of a small cell. Such a step is one chain of dependent instructions, so the
// sums and the states stay in registers, and nothing is called between two steps.
#pragma once

#include <type_traits>

#include "kernels/cell_math.h"
#include "kernels/kernels.h"

namespace rondel::kernels {

// The registers of kCount vectors of units, from vector kFirst of a layout for kLanes lanes. W's
// vectors may be narrower than that. All is in line and unrolled, or it would be kept in memory.
template <class W, CellKind kKind, Index kLanes, int kFirst, int kCount>
class CellRegisters {
 public:
  using Vec = typename W::Vec;
  static constexpr int kGates = gate_count(kKind);

  [[gnu::always_inline]] explicit CellRegisters(const CellBlock& b) {
#pragma GCC unroll 16
    for (int v = 0; v < kCount; ++v) {
      h_[v] = W::load(b.in[0] + (kFirst + v) * kLanes);
      c_[v] = kKind == CellKind::kLstm ? W::load(b.in[1] + (kFirst + v) * kLanes) : W::splat(0);
    }
  }

  [[nodiscard, gnu::always_inline]] Vec splat_unit(int unit) const {
    return W::splat_lane(h_[unit / W::kLanes], unit % W::kLanes);
  }

  // Where a row of a packed matrix has the weights of sum i.
  [[gnu::always_inline]] static const float* packed(const float* matrix, Index depth, Index row,
                                                    int i) {
    const int vector = kFirst * kGates + i;
    return matrix + (vector / 2 * depth + row) * 2 * kLanes + vector % 2 * kLanes;
  }

  [[gnu::always_inline]] void start_sums(const float* bias) {
    if (bias == nullptr) {
#pragma GCC unroll 32
      for (int i = 0; i < kSums; ++i) sums_[i] = W::splat(0);
    } else {
#pragma GCC unroll 32
      for (int i = 0; i < kSums; ++i) sums_[i] = W::load(bias + column(i));
    }
  }

  [[gnu::always_inline]] void add_row(Vec x, const float* matrix, Index depth, Index row) {
#pragma GCC unroll 32
    for (int i = 0; i < kSums; ++i)
      sums_[i] = W::mul_add(x, W::load(packed(matrix, depth, row, i)), sums_[i]);
  }

  // The same, from a row whose vectors lie side by side.
  [[gnu::always_inline]] void add_dense_row(Vec x, const float* row) {
#pragma GCC unroll 32
    for (int i = 0; i < kSums; ++i)
      sums_[i] = W::mul_add(x, W::load(row + i * W::kLanes), sums_[i]);
  }

  [[gnu::always_inline]] void add_sums(const CellRegisters& other) {
#pragma GCC unroll 32
    for (int i = 0; i < kSums; ++i) sums_[i] = sums_[i] + other.sums_[i];
  }

  [[gnu::always_inline]] void store_sums(float* row) const {
#pragma GCC unroll 32
    for (int i = 0; i < kSums; ++i) W::store(row + column(i), sums_[i]);
  }

  // Two activations in series take two passes, as in CellKernel.
  [[gnu::always_inline]] void first_pass(const float* projected) {
#pragma GCC unroll 16
    for (int v = 0; v < kCount; ++v) {
      if constexpr (kKind == CellKind::kLstm) {
        const Vec f = Math::gate(total(projected, v, 2));
        const Vec i = Math::gate(total(projected, v, 0));
        c_[v] = Math::next_cell(i, Math::tanh(total(projected, v, 3)), f, c_[v]);
      } else if constexpr (kKind == CellKind::kGru) {
        const int n = v * kGates + 2;
        c_[v] = W::mul_add(Math::gate(total(projected, v, 1)), sums_[n],
                           W::load(projected + column(n)));
      }
    }
  }

  [[gnu::always_inline]] void second_pass(const float* projected, float* h, float* c) {
#pragma GCC unroll 16
    for (int v = 0; v < kCount; ++v) {
      if constexpr (kKind == CellKind::kLstm) {
        store_state(c, v, c_[v]);
        h_[v] = Math::gated_tanh(Math::gate(total(projected, v, 1)), c_[v]);
      } else if constexpr (kKind == CellKind::kGru) {
        h_[v] = Math::blend_tanh(Math::gate(total(projected, v, 0)), c_[v], h_[v]);
      } else {
        h_[v] = Math::tanh(total(projected, v, 0));
      }
      store_state(h, v, h_[v]);
    }
  }

 private:
  using Math = CellMath<W>;
  static constexpr int kSums = kCount * kGates;

  [[gnu::always_inline]] static Index column(int i) { return (kFirst * kGates + i) * kLanes; }

  [[nodiscard, gnu::always_inline]] Vec total(const float* projected, int v, int gate) const {
    return W::load(projected + column(v * kGates + gate)) + sums_[v * kGates + gate];
  }

  [[gnu::always_inline]] static void store_state(float* state, int v, Vec x) {
    W::store(state + (kFirst + v) * kLanes, x);
    // A gradient multiplies the padding by zero, which would not clear a NaN.
    if constexpr (W::kLanes < kLanes)
      W::store(state + (kFirst + v) * kLanes + W::kLanes, W::splat(0));
  }

  Vec sums_[kSums + 1] = {};  // One more each, since there may be none.
  Vec h_[kCount + 1] = {};
  Vec c_[kCount + 1] = {};  // A GRU keeps its candidate's argument here.
};

template <class V>
class SmallCellKernel {
 public:
  static CellBlockFunction find(CellKind kind, Index units) noexcept {
    if (units < kUnitsFromRegisters) return nullptr;
    if (kind == CellKind::kLstm) return find_size<CellKind::kLstm>(units);
    if (kind == CellKind::kGru) return find_size<CellKind::kGru>(units);
    return kind == CellKind::kTanh ? find_size<CellKind::kTanh>(units) : nullptr;
  }

 private:
  using Half = typename V::Half;
  static constexpr Index kLanes = V::kLanes;
  // Broadcasts from a register cover the wait for h's store to reach the loads of the others.
  static constexpr int kUnitsFromRegisters = 2;
  // With larger weights CellKernel does better, since it turns round to reuse what L1 holds.
  static constexpr Index kMaxWeightBytes = Index{28} * 1024;
  static constexpr Index kMaxUnits = 48;

  template <CellKind kKind, Index kUnits = Half::kLanes>
  static CellBlockFunction find_size(Index units) noexcept {
    if constexpr (kUnits > kMaxUnits || gate_count(kKind) * kUnits * kUnits * 4 > kMaxWeightBytes ||
                  gate_count(kKind) * (kUnits / kLanes) > V::kAccumulators) {
      return nullptr;
    } else {
      return units <= kUnits ? run<kKind, kUnits> : find_size<kKind, kUnits + Half::kLanes>(units);
    }
  }

  // For a cell that has up to kUnits units, and more than the size below.
  template <CellKind kKind, Index kUnits>
  [[gnu::flatten]] static void run(const CellBlock& block) noexcept {
    // Whole vectors and then perhaps a half, or only a half.
    using Main = std::conditional_t<(kUnits < kLanes), Half, V>;
    constexpr int kMain = kUnits / Main::kLanes;
    constexpr int kTail = kUnits % Main::kLanes != 0 ? 1 : 0;
    using MainRegisters = CellRegisters<Main, kKind, kLanes, 0, kMain>;
    using TailRegisters = CellRegisters<Half, kKind, kLanes, kMain, kTail>;
    constexpr int kGates = gate_count(kKind);
    constexpr Index kColumns = kGates * (kMain + kTail) * kLanes;
    // A half uses half of each cache line of its weights. Where they would then overflow L1, it
    // takes them from a dense copy.
    constexpr bool kCopiesTail = kTail > 0 && kColumns * kUnits * 4 > kMaxWeightBytes;
    constexpr Index kTailRow = kGates * Half::kLanes;

    const CellBlock b = block;  // A copy, which the compiler knows that no store changes.
    alignas(64) float own_projection[kColumns];
    alignas(64) float tail_weights[kCopiesTail ? kUnits * kTailRow : 1];
    for (Index k = 0; kCopiesTail && k < b.depth; ++k) {
      for (int i = 0; i < kGates; ++i) {
        Half::store(tail_weights + k * kTailRow + i * Half::kLanes,
                    Half::load(TailRegisters::packed(b.weights, b.depth, k, i)));
      }
    }
    MainRegisters main(b);
    TailRegisters tail(b);
    const float* h = b.in[0];
    for (Index step = 0; step < b.steps; ++step) {
      const float* projected = b.input.data + step * b.input.stride;
      // As GemmKernel would. It needs no state, so it fills the gaps in the step before.
      if (b.input_weights != nullptr) {
        main.start_sums(b.input_bias);
        tail.start_sums(b.input_bias);
#pragma GCC unroll 1
        for (Index k = 0; k < b.features; ++k) {
          const auto x = Main::splat(projected[k]);
          main.add_row(x, b.input_weights, b.features, k);
          if constexpr (kTail > 0) tail.add_row(V::lower_half(x), b.input_weights, b.features, k);
        }
        main.store_sums(own_projection);
        tail.store_sums(own_projection);
        projected = own_projection;
      }

      main.start_sums(b.bias);
      tail.start_sums(b.bias);
      if constexpr (kUnits <= kMaxSplitDepth<V>) {
        MainRegisters odd = main;
        odd.start_sums(nullptr);
#pragma GCC unroll 16
        for (int k = 0; k < kUnits; ++k) {
          if (k >= kUnitsFromRegisters && k >= b.depth) break;
          const auto x = k < 2 * kUnitsFromRegisters ? main.splat_unit(k) : Main::splat(h[k]);
          if (k % 2 == 0) main.add_row(x, b.weights, b.depth, k);
          if (k % 2 == 1) odd.add_row(x, b.weights, b.depth, k);
        }
        main.add_sums(odd);
      } else {
#pragma GCC unroll 2
        for (int k = 0; k < kUnitsFromRegisters; ++k)
          add_row<kTail, kCopiesTail>(main, tail, main.splat_unit(k), b, k, tail_weights);
#pragma GCC unroll 2
        for (Index k = kUnitsFromRegisters; k < b.depth; ++k)
          add_row<kTail, kCopiesTail>(main, tail, Main::splat(h[k]), b, k, tail_weights);
      }

      float* next_h = b.out[0].data + step * b.out[0].stride;
      float* next_c = b.out[1].data + step * b.out[1].stride;
      main.first_pass(projected);
      tail.first_pass(projected);
      main.second_pass(projected, next_h, next_c);
      tail.second_pass(projected, next_h, next_c);
      h = next_h;
    }
  }

  template <int kTail, bool kCopiesTail, class MainRegisters, class TailRegisters>
  [[gnu::always_inline]] static void add_row(MainRegisters& main, TailRegisters& tail,
                                             typename MainRegisters::Vec x, const CellBlock& b,
                                             Index row, const float* tail_weights) {
    main.add_row(x, b.weights, b.depth, row);
    if constexpr (kCopiesTail) {
      tail.add_dense_row(V::lower_half(x), tail_weights + row * tail.kGates * Half::kLanes);
    } else if constexpr (kTail > 0) {
      tail.add_row(V::lower_half(x), b.weights, b.depth, row);
    }
  }
};

}  // namespace rondel::kernels
