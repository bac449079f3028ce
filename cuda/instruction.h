// An op on its way from a node to a launch.
#pragma once

#include <optional>
#include <vector>

#include "compile/flat_net.h"
#include "cuda/launch.h"
#include "cuda/resident_weights.h"

namespace rondel::cuda {

// An operand of a task lies at its base + offset_bytes + slot · slot_bytes + step · step_bytes.
struct Address {
  std::byte* resident = nullptr;  // The base of a constant. Otherwise that is the arena.
  Index offset_bytes = 0;
  Index slot_bytes = 0;
  Index step_bytes = 0;
  bool is_sequence = false;  // Steps count from the start of the run, and not of the block.
  bool slot_before = false;  // The slot is that of the block before.
};

inline constexpr int kNoBuffer = -1;

struct Use {
  Operand operand{};                 // Still without its address.
  int port = 0;                      // Among the node's inputs and then its outputs.
  std::optional<Packing> packing{};  // For a constant that is not stored as it is.
  runtime::Place place{kNoBuffer};   // Where there is a buffer, the address follows from it.
  Address address{};
};

struct Instruction {
  Op op{};
  std::vector<Use> uses{};
  std::vector<Term> terms{};
  bool by_library = false;  // A product for cuBLAS.

  // A step's cost in multiply-adds, were it all in one thread block. Short items count as longer,
  // since their time is latency.
  [[nodiscard]] Index work() const noexcept;
};

// Sets the teams and items of a product or a cell, which has that many sums of four columns.
void divide_among_teams(Op& op, Index pieces, Index depth) noexcept;

// A map over `count` elements, whose terms are for the caller to add.
[[nodiscard]] Instruction make_map(Index count);

// A map from the first use to the second, both dense. Elements other than floats go byte by byte.
[[nodiscard]] Instruction make_copy(Use from, Use to, const TensorType& type);

}  // namespace rondel::cuda
