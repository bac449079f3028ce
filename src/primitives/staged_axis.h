#pragma once

#include <vector>

#include "primitives/window.h"

namespace rondel::ops {

// One axis of a convolution, rearranged so that every tap is a fixed offset from a position.
//
// A stride splits the input into phases, each of the elements with one remainder. A spacing splits
// the output likewise: each of its phases is an ordinary convolution with the taps that meet an
// input and not the zeros between two. A position is one output of each phase.
struct StagedAxis {
  struct Tap {
    Index output_phase;
    Index number;  // In the weights.
    Index input_phase;
    Index shift;
  };
  // Neighbouring output phases whose taps read the same places. Each has `taps` of them.
  struct Group {
    Range phases;
    Index first_tap;
    Index taps;

    [[nodiscard]] Index first_tap_of(Index phase) const noexcept {
      return first_tap + (phase - phases.begin) * taps;
    }
  };
  // `count` inputs from `from`, a stride apart, are staged side by side from `to`.
  struct Copy {
    Index from;
    Index to;
    Index count;
  };

  explicit StagedAxis(const WindowAxis& axis);
  // Cuts the positions into tiles of about `length` or more, at multiples of `unit`.
  void cut(Index length, Index unit);

  [[nodiscard]] Index input_phases() const noexcept { return std::ssize(starts); }
  // Whether the taps can read the input where it lies.
  [[nodiscard]] bool is_in_place() const noexcept;

  WindowAxis window;
  Index positions;
  Index output_phases;
  Index halo = 0;             // The largest shift.
  std::vector<Tap> taps;      // By output phase.
  std::vector<Group> groups;  // They cover the output phases.
  std::vector<Index> starts;  // For each input phase, the input at position 0. It may be padding.

  std::vector<Range> tiles;
  std::vector<Copy> copies;  // For each tile, one for each input phase.
  Index shortest = 0;
  Index longest = 0;
};

}  // namespace rondel::ops
