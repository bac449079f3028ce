#include "primitives/strided_copy.h"

#include <cstring>
#include <numeric>

#include "primitives/cost.h"
#include "primitives/nest.h"

namespace rondel::ops {
namespace {

constexpr Index kShortRow = 8;
// Rows of a transposition are copied in pieces of this many, whose source lines stay in L1.
constexpr Index kStripColumns = 64;

struct PlannedMove {
  int input;
  Index from;
  Index to;
  Nest nest;
};

// Puts a long axis innermost if the last one is short: the loops' overhead would dominate.
Nest plan_loops(const Move& move) {
  Nest natural(move.extents, {move.from_strides, move.to_strides});
  if (natural.columns().extent >= kShortRow) return natural;
  Move turned = move;
  const auto longest = std::ranges::max_element(move.extents) - move.extents.begin();
  for (Shape* list : {&turned.extents, &turned.from_strides, &turned.to_strides}) {
    if (!list->empty())
      std::rotate(list->begin() + longest, list->begin() + longest + 1, list->end());
  }
  Nest other(turned.extents, {turned.from_strides, turned.to_strides});
  return other.columns().extent > 2 * natural.columns().extent ? other : natural;
}

template <class T>
void run_move(const Nest& nest, const T* from, T* to) noexcept {
  const Nest::Offsets& row = nest.rows().strides;
  const Nest::Offsets& column = nest.columns().strides;
  nest.for_each([&](const Nest::Offsets& at, Index rows, Index columns) {
    const Index strip = std::abs(column[0]) > 2 || column[1] > 2 ? kStripColumns : columns;
    for (Index first = 0; first < columns; first += strip) {
      copy_plane(from + at[0] + first * column[0], row[0], column[0],
                 to + at[1] + first * column[1], row[1], column[1], rows,
                 std::min(strip, columns - first));
    }
  });
}

}  // namespace

Kernel copy_kernel(Index bytes) {
  return {.run =
              [bytes](const Call& call) {
                const bool dense =
                    call.inputs[0].step_bytes == bytes && call.outputs[0].step_bytes == bytes;
                for (Index step = 0; step < (dense ? 1 : call.steps); ++step) {
                  std::copy_n(call.in<std::byte>(0, step), dense ? bytes * call.steps : bytes,
                              call.out<std::byte>(0, step));
                }
              },
          .step_ns = cost::stream_ns(2 * bytes)};
}

Kernel compile_moves(const std::vector<Move>& moves, Index element_bytes) {
  std::vector<PlannedMove> planned;
  Kernel kernel;
  for (const Move& move : moves) {
    if (product(move.extents) == 0) continue;
    const Nest& nest =
        planned.emplace_back(PlannedMove{move.input, move.from, move.to, plan_loops(move)}).nest;
    const bool dense = nest.columns().strides[0] <= 1 && nest.columns().strides[1] == 1;
    kernel.step_ns += cost::map_ns(product(move.extents), dense ? 3 : 24);
  }
  visit_element_size(element_bytes, [&]<class T>(T) {
    kernel.run = each_step([planned = std::move(planned)](const Call& call, Index step) {
      for (const PlannedMove& move : planned) {
        run_move(move.nest, call.in<T>(move.input, step) + move.from,
                 call.out<T>(0, step) + move.to);
      }
    });
  });
  return kernel;
}

}  // namespace rondel::ops
