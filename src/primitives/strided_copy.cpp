#include "primitives/strided_copy.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <utility>

#include "primitives/cost.h"
#include "primitives/nest.h"

namespace rondel::ops {
namespace {

constexpr Index kShortRow = 8;
constexpr Index kMinPairElements = 64;
// Rows of a transposition are copied in pieces of this many, whose source lines stay in L1.
constexpr Index kStripColumns = 64;

// Two elements of 4 bytes that move together, as the parts of a complex number do.
struct Pair {
  std::uint32_t first;
  std::uint32_t second;
};

struct PlannedMove {
  int input;
  Index from;
  Index to;
  Nest nest;
  bool
      is_transposition;  // The source is dense along the nest's rows, the target along its columns.
};

// The same move with one axis made the last.
Move with_innermost(Move move, Index axis) {
  for (Shape* list : {&move.extents, &move.from_strides, &move.to_strides})
    std::rotate(list->begin() + axis, list->begin() + axis + 1, list->end());
  return move;
}

Nest loops_of(const Move& move) { return {move.extents, {move.from_strides, move.to_strides}}; }

// Loops whose two innermost are the axes along which the source and the target are dense, if those
// differ.
std::optional<Nest> transposing_loops(const Nest& natural) {
  Move move;
  for (const Nest::Axis& axis : natural.axes()) {
    move.extents.push_back(axis.extent);
    move.from_strides.push_back(axis.strides[0]);
    move.to_strides.push_back(axis.strides[1]);
  }
  const Index last = std::ssize(move.extents) - 1;
  const Index dense = std::ranges::find(move.from_strides, 1) - move.from_strides.begin();
  if (move.to_strides[last] != 1 || dense >= last) return std::nullopt;
  Nest loops = loops_of(with_innermost(with_innermost(move, dense), last - 1));
  if (loops.rows().strides[0] != 1 || loops.columns().strides[1] != 1 ||
      loops.rows().extent * loops.columns().extent < 4 * kShortRow) {
    return std::nullopt;
  }
  return loops;
}

// The same moves in units of two elements, if each moves separate pairs.
std::optional<std::vector<Move>> as_pairs(const std::vector<Move>& moves) {
  const auto halve = [](Index& x) { return std::exchange(x, x / 2) % 2 == 0; };
  std::vector<Move> pairs;
  for (const Move& whole : moves) {
    if (whole.extents.empty() || whole.extents.back() != 2 || whole.from_strides.back() != 1 ||
        whole.to_strides.back() != 1 || loops_of(whole).columns().extent != 2) {
      return std::nullopt;
    }
    Move& move = pairs.emplace_back(whole);
    for (Shape* list : {&move.extents, &move.from_strides, &move.to_strides}) list->pop_back();
    if (!halve(move.from) || !halve(move.to)) return std::nullopt;
    for (std::size_t i = 0; i < move.extents.size(); ++i) {
      if (!halve(move.from_strides[i]) || !halve(move.to_strides[i])) return std::nullopt;
    }
  }
  return pairs;
}

PlannedMove plan_move(const Move& move) {
  Nest natural = loops_of(move);
  if (natural.columns().strides[0] != 1) {
    if (std::optional<Nest> loops = transposing_loops(natural))
      return {move.input, move.from, move.to, std::move(*loops), true};
  }
  // A long axis goes innermost if the last one is short, or the loops' overhead would dominate.
  if (natural.columns().extent < kShortRow && !move.extents.empty()) {
    const auto longest = std::ranges::max_element(move.extents) - move.extents.begin();
    Nest other = loops_of(with_innermost(move, longest));
    if (other.columns().extent > 2 * natural.columns().extent) natural = std::move(other);
  }
  return {move.input, move.from, move.to, std::move(natural), false};
}

// Transposes a square of 16 bytes a row, which every processor's vectors hold.
template <class T, std::size_t... kLane>
void transpose_square(const T* from, Index from_stride, T* to, Index to_stride,
                      std::index_sequence<kLane...> /*lanes*/) noexcept {
  constexpr Index kSide = sizeof...(kLane);
  using Lane = std::conditional_t<sizeof(T) == 8, std::uint64_t, T>;
  using Row [[gnu::vector_size(16)]] = Lane;
  Row rows[kSide];
  Row next[kSide];
  (std::memcpy(&rows[kLane], from + Index{kLane} * from_stride, sizeof(Row)), ...);
#pragma GCC unroll 4
  for (Index round = 1; round < kSide; round *= 2) {
#pragma GCC unroll 8
    for (Index i = 0; i < kSide / 2; ++i) {
      const Row a = rows[i];
      const Row b = rows[i + kSide / 2];
      next[2 * i] = __builtin_shufflevector(a, b, (kLane / 2 + kLane % 2 * kSide)...);
      next[2 * i + 1] =
          __builtin_shufflevector(a, b, (kSide / 2 + kLane / 2 + kLane % 2 * kSide)...);
    }
    ((rows[kLane] = next[kLane]), ...);
  }
  (std::memcpy(to + Index{kLane} * to_stride, &rows[kLane], sizeof(Row)), ...);
}

// to[r · to_stride + c] = from[c · from_stride + r].
template <class T>
void transpose_plane(const T* from, Index from_stride, T* to, Index to_stride, Index rows,
                     Index columns, const kernels::Kernels& table) noexcept {
  if (sizeof(T) == sizeof(float) && table.lanes > 1) {
    return table.transpose({{reinterpret_cast<const float*>(from), from_stride},
                            {reinterpret_cast<float*>(to), to_stride},
                            columns,
                            rows});
  }
  constexpr Index kSide = 16 / sizeof(T);
  const Index whole_rows = rows / kSide * kSide;
  for (Index first = 0; first < columns; first += kStripColumns) {
    const Index width = std::min(kStripColumns, columns - first);
    const Index end = first + width / kSide * kSide;
    for (Index r = 0; r < whole_rows; r += kSide) {
      for (Index c = first; c < end; c += kSide) {
        transpose_square(from + c * from_stride + r, from_stride, to + r * to_stride + c, to_stride,
                         std::make_index_sequence<kSide>{});
      }
    }
    if (whole_rows < rows) {
      copy_plane(from + first * from_stride + whole_rows, 1, from_stride,
                 to + whole_rows * to_stride + first, to_stride, 1, rows - whole_rows, end - first);
    }
    if (end < first + width) {
      copy_plane(from + end * from_stride, from_stride, 1, to + end, 1, to_stride,
                 first + width - end, rows);
    }
  }
}

template <class T>
void run_move(const PlannedMove& move, const T* from, T* to,
              const kernels::Kernels& table) noexcept {
  const Nest::Offsets& row = move.nest.rows().strides;
  const Nest::Offsets& column = move.nest.columns().strides;
  move.nest.for_each([&](const Nest::Offsets& at, Index rows, Index columns) {
    if (move.is_transposition)
      return transpose_plane(from + at[0], column[0], to + at[1], row[1], rows, columns, table);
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

Kernel compile_moves(const std::vector<Move>& moves, Index element_bytes,
                     const kernels::Kernels& table) {
  std::vector<PlannedMove> planned;
  Kernel kernel;
  const auto pairs =
      element_bytes == 4 && !moves.empty() && product(moves[0].extents) >= kMinPairElements
          ? as_pairs(moves)
          : std::nullopt;
  for (const Move& move : pairs ? *pairs : moves) {
    if (product(move.extents) == 0) continue;
    const Nest& nest = planned.emplace_back(plan_move(move)).nest;
    const bool dense = nest.columns().strides[0] <= 1 && nest.columns().strides[1] == 1;
    kernel.step_ns +=
        cost::map_ns(product(move.extents), dense ? 3 : (planned.back().is_transposition ? 8 : 24));
  }
  const auto compile = [&]<class T>(T) {
    kernel.run = each_step([planned = std::move(planned), &table](const Call& call, Index step) {
      for (const PlannedMove& move : planned) {
        run_move(move, call.in<T>(move.input, step) + move.from, call.out<T>(0, step) + move.to,
                 table);
      }
    });
  };
  pairs ? compile(Pair{}) : visit_element_size(element_bytes, compile);
  return kernel;
}

}  // namespace rondel::ops
