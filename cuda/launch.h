// A kernel launch as plain data. It travels in the kernel's parameters, so a launch reads no table
// from device memory, and a captured graph holds all of it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/integers.h"
#include "kernels/kernels.h"

namespace rondel::cuda {

inline constexpr int kWarpLanes = 32;
inline constexpr int kMaxWarps = 32;  // In a thread block.
// A team of lanes takes this many columns of a product at once, or all the gates of one unit.
inline constexpr int kTeamColumns = 4;
// Constant weights are stored as [columns, depth], with zeros up to a multiple of this depth, so
// that a lane reads them 16 bytes at a time.
inline constexpr int kQuadFloats = 4;

// Where the i-th element of a map lies in an operand. The axes are listed innermost first.
struct Walk {
  static constexpr int kMaxAxes = 5;

  int first = 0;
  int axes = 1;
  int extents[kMaxAxes] = {};
  int strides[kMaxAxes] = {1};
};

struct Operand {
  std::byte* data = nullptr;  // At the launch's first step.
  Index step_bytes = 0;
  int bytes = 0;  // Of one step. The simulator holds the kernel to them.
  bool is_written = false;
  bool holds_bytes = false;  // Rather than floats. Only in a map, as is the walk.
  Walk walk{};
};

// A map computes each element with a list of terms. A load or a store takes the map's next operand,
// and every term but a store gives the next value.
struct Term {
  enum class Kind : std::uint8_t { kLoad, kStore, kUnary, kBinary, kSelect };
  static constexpr int kMaxValues = 32;

  Kind kind = Kind::kLoad;
  std::uint8_t function = 0;  // A kernels::UnaryKind or BinaryKind.
  std::uint8_t values[3] = {};
  float alpha = 0;
  float beta = 0;
};

struct MapOp {
  int count;
  int first_term;
  int terms;
};

// Operands: a of [matrices, rows, depth], b, perhaps a bias, and the dense result.
struct ProductOp {
  int matrices;
  int rows;
  int columns;
  int depth;
  int a_row_stride;
  int a_matrix_stride;
  int b_matrix_stride;
  bool b_is_transposed;  // It is [columns, depth].
  bool b_is_packed;      // And stored as constant weights are.
};

// Operands: the projection, the states, the weights of [gates · width, depth], perhaps a bias,
// perhaps a bool for each row that is false if it keeps its state, and the outputs. See
// kernels::CellKind for the layout.
struct CellOp {
  kernels::CellKind kind;
  int states;
  int gates;
  int rows;
  int width;
  int depth;
  int lanes;  // How many units of one gate lie together.
  bool has_mask;
};

// Operands: x of [rows, columns], a layer norm's scale and shift, and the result.
struct RowsOp {
  enum class Kind : std::uint8_t { kSum, kMean, kSoftmax, kLogSoftmax, kLayerNorm };

  Kind kind;
  int rows;
  int columns;
  float epsilon;
  int spacing;  // Of a row's elements. Above 1, which only a sum takes, that many rows interleave.
};

// Operands: x, the weights, perhaps a bias, and the result. See ops::WindowAxis.
struct ConvolutionOp {
  struct Axis {
    int input;
    int output;
    int taps;
    int stride;
    int dilation;
    int spacing;
    int pad_front;
  };

  Axis down;
  Axis across;
  int count;  // Of the result's elements.
  int groups;
  int channels;  // Of one group, as are the filters.
  int filters;
};

struct Op {
  // kGates is a cell whose product cuBLAS has made, and stands in place of its weights.
  enum class Kind : std::uint8_t { kMap, kProduct, kCell, kGates, kRows, kConvolution };

  Kind kind = Kind::kMap;
  bool has_bias = false;
  int items = 0;                // Independent pieces of one step, each for one warp.
  int team_lanes = kWarpLanes;  // How many share a sum in a product or a cell: 4, 8, 16 or 32.
  int first_operand = 0;
  kernels::Unary activation{};  // After a product or a convolution.
  union {
    MapOp map{};
    ProductOp product;
    CellOp cell;
    RowsOp rows;
    ConvolutionOp convolution;
  };
};

// Thread block (x, y) takes steps y, y + step_blocks and so on. At each it takes its share of each
// op's items, with a barrier after each op. So ops or steps that depend on each other can share a
// launch only where there is one block along that axis.
struct Grid {
  int item_blocks = 1;
  int step_blocks = 1;
  int warps = 1;
  int steps = 1;
};

template <int kOpCount, int kOperandCount, int kTermCount>
struct LaunchOf {
  static constexpr int kOps = kOpCount;
  static constexpr int kOperands = kOperandCount;
  static constexpr int kTerms = kTermCount;

  Grid grid{};
  int op_count = 0;
  int operand_count = 0;
  Op ops[kOps] = {};
  Operand operands[kOperands] = {};
  Term terms[kTerms] = {};
};

using Launch = LaunchOf<6, 32, 64>;
static_assert(sizeof(Launch) <= 4096, "the limit on a kernel's parameters");

}  // namespace rondel::cuda
