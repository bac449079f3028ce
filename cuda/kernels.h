// The kernels' arithmetic and indexing, written once. kernels.cu compiles this for the GPU and
// host_kernels.cpp for the simulator. All that they supply is a Warp and a Block:
//
//   Warp::each_team(width, f)    calls f(team) for each team of `width` lanes in the warp
//   Warp::each(f, width)         calls f(lane) for each lane of the team, or of the whole warp
//   Warp::fold(f, join, width)   joins the Floats that those lanes' f(lane) give; all get the
//   result Warp::expect(ok)             on the simulator, fails the launch unless ok
//   block.each_warp(f)           calls f(warp) for each warp, and then is a barrier
//   block.x, block.y             its place in the grid
//
// Code outside each() and fold() is the same for all lanes of a team, so the simulator runs it
// once. All lanes of a warp must reach each fold().
#pragma once

#include "cuda/arithmetic.h"
#include "cuda/launch.h"

namespace rondel::cuda {

template <int kCount>
struct Floats {
  static constexpr int kSize = kCount;
  float at[kCount];
};

// One op at one step.
template <class Warp>
class OpKernel {
 public:
  RONDEL_KERNEL_CODE OpKernel(const Op& op, const Operand* operands, int step)
      : op_(op), operands_(operands + op.first_operand), step_(step) {}

  // An item is 32 elements.
  RONDEL_KERNEL_CODE void map(int item, const Term* terms) const {
    Warp::each([&](int lane) {
      const int element = item * kWarpLanes + lane;
      if (element < op_.map.count) map_element(element, terms + op_.map.first_term);
    });
  }

  // A team takes four columns of one row. Its neighbours take the same columns of other rows, and
  // so share the weights.
  RONDEL_KERNEL_CODE void product(int item) const {
    const ProductOp& p = op_.product;
    const int groups = (p.columns + kTeamColumns - 1) / kTeamColumns;
    each_piece(item, p.matrices * groups * p.rows, [&](int piece, bool is_own) {
      const int row = piece % p.rows;
      const int column = piece / p.rows % groups * kTeamColumns;
      const int matrix = piece / p.rows / groups;
      int columns[kTeamColumns];
      for (int i = 0; i < kTeamColumns; ++i) columns[i] = column + (column + i < p.columns ? i : 0);
      const int a_start = matrix * p.a_matrix_stride + row * p.a_row_stride;
      const Sums sums = p.b_is_packed ? dot_packed(view(0), a_start, view(1), columns, p.depth)
                                      : dot_strided(a_start, matrix * p.b_matrix_stride, columns);
      const auto write = [&](int lane) {
        if (!is_own || lane >= kTeamColumns || column + lane >= p.columns) return;
        float sum = sums.at[0];  // Indexed by constants alone, the sums stay in registers.
        for (int i = 1; i < kTeamColumns; ++i) sum = lane == i ? sums.at[i] : sum;
        finish(sum, column + lane, (matrix * p.rows + row) * p.columns + column + lane);
      };
      Warp::each(write, op_.team_lanes);
    });
  }

  // A team takes one unit of one row: the products for all its gates, and then its new state.
  RONDEL_KERNEL_CODE void cell(int item) const {
    const CellOp& c = op_.cell;
    each_piece(item, c.width * c.rows, [&](int piece, bool is_own) {
      const int row = piece % c.rows;
      // Read first, so that the product hides the latency.
      const Unit unit = read_unit(row, piece / c.rows);
      const Sums sums =
          dot_packed(view(1), row * c.width, view(1 + c.states), unit.columns, c.depth);
      const auto write = [&](int lane) {
        if (is_own && lane == 0) write_unit(unit, sums);
      };
      Warp::each(write, op_.team_lanes);
    });
  }

  // An item is 32 units.
  RONDEL_KERNEL_CODE void gates(int item) const {
    const CellOp& c = op_.cell;
    Warp::each([&](int lane) {
      const int at = item * kWarpLanes + lane;
      if (at >= c.rows * c.width) return;
      const int row = at / c.width;
      const Unit unit = read_unit(row, at % c.width);
      Sums sums;
      for (int gate = 0; gate < kTeamColumns; ++gate)
        sums.at[gate] = view(1 + c.states)[row * c.width * c.gates + unit.columns[gate]];
      write_unit(unit, sums);
    });
  }

  // An item is a row.
  RONDEL_KERNEL_CODE void rows(int row) const {
    const RowsOp& r = op_.rows;
    if (r.kind == RowsOp::Kind::kLayerNorm) return layer_norm(row);
    if (r.kind == RowsOp::Kind::kSoftmax || r.kind == RowsOp::Kind::kLogSoftmax)
      return softmax(row);
    const float sum = sum_row(row, [](float x) { return x; });
    Warp::each([&](int lane) {
      if (lane == 0)
        store(1, row, r.kind == RowsOp::Kind::kMean ? sum / static_cast<float>(r.columns) : sum);
    });
  }

  // An item is 32 elements of the result.
  RONDEL_KERNEL_CODE void convolution(int item) const {
    Warp::each([&](int lane) {
      const int element = item * kWarpLanes + lane;
      if (element < op_.convolution.count) convolve(element);
    });
  }

 private:
  using Sums = Floats<kTeamColumns>;

  struct alignas(16) Quad {
    float at[kQuadFloats];
  };

  // An operand at this step.
  struct View {
    std::byte* data;
    int bytes;

    template <class T>
    RONDEL_KERNEL_CODE T& element(int i) const {
      Warp::expect(static_cast<std::size_t>(i) < bytes / sizeof(T));
      return reinterpret_cast<T*>(data)[i];
    }
    RONDEL_KERNEL_CODE float operator[](int i) const { return element<float>(i); }
  };

  // All that a unit needs beside its products. A cell with fewer gates repeats its first.
  struct Unit {
    int at;  // Within a state.
    int columns[kTeamColumns];
    float from_input[kTeamColumns];
    float bias[kTeamColumns];
    float states[3];
    bool is_live;
  };

  RONDEL_KERNEL_CODE View view(int operand) const {
    const Operand& o = operands_[operand];
    return {o.data + step_ * o.step_bytes, o.bytes};
  }

  template <class T>
  RONDEL_KERNEL_CODE void store(int operand, int i, T value) const {
    Warp::expect(operands_[operand].is_written);
    view(operand).template element<T>(i) = value;
  }

  // For a product or a convolution.
  RONDEL_KERNEL_CODE void finish(float sum, int bias_index, int at) const {
    if (op_.has_bias) sum += view(2)[bias_index];
    store(op_.has_bias ? 3 : 2, at, evaluate(op_.activation, sum));
  }

  RONDEL_KERNEL_CODE static int locate(const Walk& walk, int element) {
    int at = walk.first;
    for (int axis = 0; axis + 1 < walk.axes; ++axis) {
      at += element % walk.extents[axis] * walk.strides[axis];
      element /= walk.extents[axis];
    }
    return at + element * walk.strides[walk.axes - 1];
  }

  RONDEL_KERNEL_CODE float load_element(int operand, int element) const {
    const int at = locate(operands_[operand].walk, element);
    if (!operands_[operand].holds_bytes) return view(operand)[at];
    return view(operand).template element<std::uint8_t>(at);
  }

  RONDEL_KERNEL_CODE void store_element(int operand, int element, float value) const {
    const int at = locate(operands_[operand].walk, element);
    if (!operands_[operand].holds_bytes) return store(operand, at, value);
    store(operand, at, static_cast<std::uint8_t>(value));
  }

  RONDEL_KERNEL_CODE void map_element(int element, const Term* terms) const {
    float values[Term::kMaxValues];
    int count = 0;
    int operand = 0;
    for (int i = 0; i < op_.map.terms; ++i) {
      const Term& term = terms[i];
      const auto in = [&](int which) { return values[term.values[which]]; };
      switch (term.kind) {
        case Term::Kind::kLoad:
          values[count++] = load_element(operand++, element);
          break;
        case Term::Kind::kStore:
          store_element(operand++, element, in(0));
          break;
        case Term::Kind::kUnary:
          values[count++] = evaluate(
              {static_cast<kernels::UnaryKind>(term.function), term.alpha, term.beta}, in(0));
          break;
        case Term::Kind::kBinary:
          values[count++] = evaluate(static_cast<kernels::BinaryKind>(term.function), in(0), in(1));
          break;
        case Term::Kind::kSelect:
          values[count++] = in(0) != 0 ? in(1) : in(2);
          break;
      }
    }
  }

  // Calls f(piece, is_own) in each team. One that is left over repeats the last piece, so that its
  // lanes reach the folds, and must not write it.
  template <class F>
  RONDEL_KERNEL_CODE void each_piece(int item, int pieces, const F& f) const {
    Warp::each_team(op_.team_lanes, [&](int team) {
      const int piece = item * (kWarpLanes / op_.team_lanes) + team;
      f(piece < pieces ? piece : pieces - 1, piece < pieces);
    });
  }

  template <class Share>
  RONDEL_KERNEL_CODE Sums sum_over_team(const Share& share) const {
    return Warp::fold(
        share, [](float u, float v) { return u + v; }, op_.team_lanes);
  }

  // The lanes divide the depth, so that eight of them read a whole cache line of one column.
  RONDEL_KERNEL_CODE Sums dot_packed(View a, int a_start, View b,
                                     const int (&columns)[kTeamColumns], int depth) const {
    const int quads = (depth + kQuadFloats - 1) / kQuadFloats;
    return sum_over_team([&](int lane) {
      Sums sums{};
      RONDEL_UNROLL_2
      for (int quad = lane; quad < quads; quad += op_.team_lanes) {
        float x[kQuadFloats];
        for (int j = 0; j < kQuadFloats; ++j)
          x[j] = quad * kQuadFloats + j < depth ? a[a_start + quad * kQuadFloats + j] : 0;
        for (int i = 0; i < kTeamColumns; ++i) {
          const Quad weights = b.template element<Quad>(columns[i] * quads + quad);
          for (int j = 0; j < kQuadFloats; ++j) sums.at[i] += x[j] * weights.at[j];
        }
      }
      return sums;
    });
  }

  RONDEL_KERNEL_CODE Sums dot_strided(int a_start, int b_start,
                                      const int (&columns)[kTeamColumns]) const {
    const ProductOp& p = op_.product;
    const View a = view(0);
    const View b = view(1);
    const int column_stride = p.b_is_transposed ? p.depth : 1;
    const int depth_stride = p.b_is_transposed ? 1 : p.columns;
    return sum_over_team([&](int lane) {
      Sums sums{};
      RONDEL_UNROLL_2
      for (int k = lane; k < p.depth; k += op_.team_lanes) {
        for (int i = 0; i < kTeamColumns; ++i)
          sums.at[i] += a[a_start + k] * b[b_start + columns[i] * column_stride + k * depth_stride];
      }
      return sums;
    });
  }

  RONDEL_KERNEL_CODE Unit read_unit(int row, int index) const {
    const CellOp& c = op_.cell;
    Unit unit;
    unit.at = row * c.width + index;
    const int first = index / c.lanes * c.lanes * c.gates + index % c.lanes;
    for (int gate = 0; gate < kTeamColumns; ++gate) {
      const int column = unit.columns[gate] = first + (gate < c.gates ? gate * c.lanes : 0);
      unit.from_input[gate] = view(0)[row * c.width * c.gates + column];
      unit.bias[gate] = op_.has_bias ? view(2 + c.states)[column] : 0;
    }
    for (int i = 0; i < 3; ++i) unit.states[i] = i < c.states ? view(1 + i)[unit.at] : 0;
    const int mask = c.states + (op_.has_bias ? 3 : 2);
    unit.is_live = !c.has_mask || view(mask).template element<std::uint8_t>(row) != 0;
    return unit;
  }

  RONDEL_KERNEL_CODE void write_unit(const Unit& unit, const Sums& products) const {
    const int output = op_.cell.states + (op_.has_bias ? 3 : 2) + (op_.cell.has_mask ? 1 : 0);
    const auto keep = [&](int which, float next, float old) {
      store(output + which, unit.at, unit.is_live ? next : old);
    };
    const auto from_state = [&](int gate) { return products.at[gate] + unit.bias[gate]; };
    const auto sum = [&](int gate) { return unit.from_input[gate] + from_state(gate); };
    const auto blend = [](float z, float candidate, float old) {
      return candidate + z * (old - candidate);
    };
    switch (op_.cell.kind) {
      case kernels::CellKind::kLstm: {
        const float c = sigmoid(sum(2)) * unit.states[1] + sigmoid(sum(0)) * tanhf(sum(3));
        keep(0, sigmoid(sum(1)) * tanhf(c), unit.states[0]);
        return keep(1, c, unit.states[1]);
      }
      case kernels::CellKind::kGru: {
        const float candidate = tanhf(unit.from_input[2] + sigmoid(sum(1)) * from_state(2));
        return keep(0, blend(sigmoid(sum(0)), candidate, unit.states[0]), unit.states[0]);
      }
      case kernels::CellKind::kGruReset:
        store(output, unit.at, sigmoid(sum(1)) * unit.states[0]);
        return store(output + 1, unit.at, sigmoid(sum(0)));
      case kernels::CellKind::kGruBlend:
        return keep(0, blend(unit.states[1], tanhf(sum(0)), unit.states[2]), unit.states[2]);
      case kernels::CellKind::kTanh:
        return keep(0, tanhf(sum(0)), unit.states[0]);
    }
  }

  template <class F, class Join>
  RONDEL_KERNEL_CODE float fold_row(int row, float neutral, const F& f, const Join& join) const {
    const View x = view(0);
    const int columns = op_.rows.columns;
    const int spacing = op_.rows.spacing;
    const int first =
        spacing == 1 ? row * columns : row / spacing * spacing * columns + row % spacing;
    const auto share = [&](int lane) {
      float total = neutral;
      RONDEL_UNROLL_4
      for (int i = lane; i < columns; i += kWarpLanes)
        total = join(total, f(x[first + i * spacing]));
      return Floats<1>{{total}};
    };
    return Warp::fold(share, join).at[0];
  }

  template <class F>
  RONDEL_KERNEL_CODE float sum_row(int row, const F& f) const {
    return fold_row(row, 0, f, [](float u, float v) { return u + v; });
  }

  // Stores f(element, column) for the whole row.
  template <class F>
  RONDEL_KERNEL_CODE void map_row(int row, int output, const F& f) const {
    const int columns = op_.rows.columns;
    Warp::each([&](int lane) {
      for (int i = lane; i < columns; i += kWarpLanes)
        store(output, row * columns + i, f(view(0)[row * columns + i], i));
    });
  }

  RONDEL_KERNEL_CODE void softmax(int row) const {
    const float peak = fold_row(
        row, -INFINITY, [](float x) { return x; }, [](float u, float v) { return fmaxf(u, v); });
    const float total = sum_row(row, [&](float x) { return expf(x - peak); });
    const bool logarithm = op_.rows.kind == RowsOp::Kind::kLogSoftmax;
    const float shift = logf(total);
    map_row(row, 1, [&](float x, int /*column*/) {
      return logarithm ? x - peak - shift : expf(x - peak) / total;
    });
  }

  // The variance takes its own pass: from a sum of squares, a large mean would cancel it away.
  RONDEL_KERNEL_CODE void layer_norm(int row) const {
    const auto count = static_cast<float>(op_.rows.columns);
    const float mean = sum_row(row, [](float x) { return x; }) / count;
    const float spread = sum_row(row, [&](float x) { return (x - mean) * (x - mean); });
    const float gain = 1 / sqrtf(spread / count + op_.rows.epsilon);
    map_row(row, 3, [&](float x, int column) {
      return (x - mean) * gain * view(1)[column] + view(2)[column];
    });
  }

  // The input that a tap reads, or -1 for padding.
  RONDEL_KERNEL_CODE static int tap_input(const ConvolutionOp::Axis& axis, int output, int tap) {
    int at = output * axis.stride + tap * axis.dilation - axis.pad_front;
    if (axis.spacing > 1) at = at % axis.spacing == 0 ? at / axis.spacing : -1;
    return at < axis.input ? at : -1;
  }

  RONDEL_KERNEL_CODE void convolve(int element) const {
    const ConvolutionOp& c = op_.convolution;
    const int x = element % c.across.output;
    const int y = element / c.across.output % c.down.output;
    const int plane = element / c.across.output / c.down.output;
    const int filter = plane % (c.groups * c.filters);
    const int area = c.down.input * c.across.input;
    const int taps = c.down.taps * c.across.taps;
    const View input = view(0);
    const View weights = view(1);
    float sum = 0;
    for (int i = 0; i < c.down.taps; ++i) {
      const int row = tap_input(c.down, y, i);
      for (int j = 0; j < c.across.taps && row >= 0; ++j) {
        const int column = tap_input(c.across, x, j);
        if (column < 0) continue;
        const int from = plane / c.filters * c.channels * area + row * c.across.input + column;
        const int weight = filter * c.channels * taps + i * c.across.taps + j;
        RONDEL_UNROLL_4
        for (int k = 0; k < c.channels; ++k)
          sum += input[from + k * area] * weights[weight + k * taps];
      }
    }
    finish(sum, filter, element);
  }

  const Op& op_;
  const Operand* operands_;
  int step_;
};

// One thread block's share of a launch. A launch of one op holds a cell or a product, and its
// kernel leaves the others out.
template <class Warp, class AnyLaunch, class Block>
RONDEL_KERNEL_CODE void run_block(const AnyLaunch& launch, Block& block) {
  const Grid& grid = launch.grid;
  for (int step = block.y; step < grid.steps; step += grid.step_blocks) {
    for (int i = 0; i < (AnyLaunch::kOps == 1 ? 1 : launch.op_count); ++i) {
      const Op& op = launch.ops[i];
      const OpKernel<Warp> kernel(op, launch.operands, step);
      block.each_warp([&](int warp) {
        for (int item = block.x * grid.warps + warp; item < op.items;
             item += grid.item_blocks * grid.warps) {
          if (op.kind == Op::Kind::kCell) kernel.cell(item);
          if (op.kind == Op::Kind::kProduct) kernel.product(item);
          if constexpr (AnyLaunch::kOps > 1) {
            if (op.kind == Op::Kind::kMap) kernel.map(item, launch.terms);
            if (op.kind == Op::Kind::kGates) kernel.gates(item);
            if (op.kind == Op::Kind::kRows) kernel.rows(item);
            if (op.kind == Op::Kind::kConvolution) kernel.convolution(item);
          }
        }
      });
    }
  }
}

// What a recurrence launches at every step has a fifth of the parameters, and less code to fetch.
using ShortLaunch = LaunchOf<1, 8, 1>;

// Calls f with the launch in its shortest form.
template <class F>
auto with_shortest(const Launch& launch, const F& f) {
  const Op& op = launch.ops[0];
  if (launch.op_count > 1 || (op.kind != Op::Kind::kCell && op.kind != Op::Kind::kProduct))
    return f(launch);
  ShortLaunch shorter{launch.grid, 1, launch.operand_count, {op}};
  for (int i = 0; i < ShortLaunch::kOperands; ++i) shorter.operands[i] = launch.operands[i];
  return f(shorter);
}

}  // namespace rondel::cuda
