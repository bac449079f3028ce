#include "cuda/translate.h"

#include <algorithm>

#include "cuda/arithmetic.h"
#include "primitives/axis_reduction.h"
#include "primitives/elementwise.h"
#include "primitives/fused_cell.h"
#include "primitives/matmul.h"
#include "primitives/movement.h"
#include "primitives/packed_input.h"
#include "primitives/plane_convolution.h"
#include "primitives/reduction.h"
#include "primitives/scalar_functions.h"

namespace rondel::cuda {
namespace {

// Each move is an op of its own, so beyond this the CPU is the better place.
constexpr std::size_t kMaxMoves = 256;

// Thrown within this file, by whatever finds that the node must stay on the CPU.
struct StaysOnCpu {};

void require(bool condition) {
  if (!condition) throw StaysOnCpu{};
}

int narrow(Index value) {
  require(std::abs(value) <= kMaxOperandBytes);
  return static_cast<int>(value);
}

// With as few axes as will do, since each further one costs a division.
Walk make_walk(const Shape& extents, const Shape& strides, Index first = 0) {
  Walk walk{.first = narrow(first), .axes = 0};
  for (Index axis = std::ssize(extents) - 1; axis >= 0; --axis) {
    if (extents[axis] == 1) continue;
    const int inner = walk.axes - 1;
    if (inner >= 0 && strides[axis] == Index{walk.extents[inner]} * walk.strides[inner]) {
      walk.extents[inner] = narrow(walk.extents[inner] * extents[axis]);
      continue;
    }
    require(walk.axes < Walk::kMaxAxes);
    walk.extents[walk.axes] = narrow(extents[axis]);
    walk.strides[walk.axes++] = narrow(strides[axis]);
  }
  walk.axes = std::max(walk.axes, 1);
  return walk;
}

Shape leading_axes(const TensorType& matrices) {
  return {matrices.shape.begin(), matrices.shape.end() - std::min<Index>(2, matrices.rank())};
}

kernels::Unary known_function(const kernels::Unary& f) {
  require(!std::isnan(evaluate({f.kind, 1, 1}, 1)));
  return f;
}

class Translator {
 public:
  Translator(const ir::Graph& graph, const ir::Node& node, Index lanes)
      : node_(node), signature_(graph, node), lanes_(lanes) {}

  [[nodiscard]] std::vector<Instruction> run() const {
    if (const auto* op = node_.as<ops::Movement>()) return moves(*op);
    if (const auto* op = node_.as<ops::MatMul>()) return {matmul(*op)};
    if (const auto* op = node_.as<ops::FusedCell>()) return {cell(*op)};
    if (const auto* op = node_.as<ops::RowWise>()) return {rows(*op)};
    if (const auto* op = node_.as<ops::AxisReduction>()) return {inner_sum(*op)};
    if (const auto* op = node_.as<ops::PlaneConvolution>()) return {convolution(*op)};
    if (const auto* op = node_.as<ops::UnaryMap>()) {
      const auto [kind, alpha, beta] = known_function(op->function);
      return {map({Term::Kind::kUnary, static_cast<std::uint8_t>(kind), {0}, alpha, beta})};
    }
    if (const auto* op = node_.as<ops::BinaryMap>()) {
      require(!std::isnan(evaluate(op->kind, 1, 1)));
      return {map({Term::Kind::kBinary, static_cast<std::uint8_t>(op->kind), {0, 1}})};
    }
    const auto* op = node_.as<ops::ScalarMap>();
    require(op != nullptr &&
            op->row() ==
                &ops::scalar_row<ops::scalar::Choose, std::uint8_t, std::uint32_t, std::uint32_t>);
    return {map({Term::Kind::kSelect, 0, {0, 1, 2}})};
  }

 private:
  // Only what gives a walk takes bools: a map, or a cell for its mask.
  [[nodiscard]] static Use use_of(int port, const TensorType& type,
                                  const std::optional<Walk>& walk) {
    const bool is_bool = walk && type.dtype == DType::kBool;
    require((type.dtype == DType::kFloat32 || is_bool) && type.bytes() > 0);
    return {{.bytes = narrow(type.bytes()), .holds_bytes = is_bool, .walk = walk.value_or(Walk{})},
            port};
  }

  [[nodiscard]] Use input(int i, const std::optional<Walk>& walk = {}) const {
    return use_of(i, signature_.in(i), walk);
  }

  [[nodiscard]] Use output(int i = 0, const std::optional<Walk>& walk = {}) const {
    Use use = use_of(signature_.inputs() + i, signature_.out(i), walk);
    use.operand.is_written = true;
    return use;
  }

  [[nodiscard]] Use packed(int i, const Packing& packing) const {
    require(signature_.constant(i) != nullptr);
    Use use = input(i);
    use.operand.bytes = narrow(packing.layout.columns * packing.column_floats * ops::kFloatBytes);
    use.packing = packing;
    return use;
  }

  [[nodiscard]] Use packed_weights(int i, const kernels::WeightLayout& layout) const {
    return packed(i, {layout, round_up(layout.depth, kQuadFloats)});
  }

  [[nodiscard]] Use packed_bias(int i, const kernels::WeightLayout& weights) const {
    return packed(i, {ops::bias_layout(weights), 1});
  }

  [[nodiscard]] Instruction map(const Term& function) const {
    const Shape& shape = signature_.out().shape;
    Instruction result = make_map(narrow(product(shape)));
    for (int i = 0; i < signature_.inputs(); ++i) {
      result.uses.push_back(
          input(i, make_walk(shape, broadcast_strides(signature_.in(i).shape, shape))));
      result.terms.push_back({Term::Kind::kLoad});
    }
    result.uses.push_back(output(0, Walk{}));
    result.terms.push_back(function);
    result.terms.push_back(
        {Term::Kind::kStore, 0, {static_cast<std::uint8_t>(signature_.inputs())}});
    return result;
  }

  [[nodiscard]] std::vector<Instruction> moves(const ops::Movement& op) const {
    std::vector<Instruction> result;
    for (const ops::Move& move : op.moves(signature_)) {
      if (product(move.extents) == 0) continue;
      require(result.size() < kMaxMoves);
      Instruction& copy = result.emplace_back(make_map(narrow(product(move.extents))));
      copy.uses = {input(move.input, make_walk(move.extents, move.from_strides, move.from)),
                   output(0, make_walk(move.extents, move.to_strides, move.to))};
      copy.terms = {{Term::Kind::kLoad}, {Term::Kind::kStore}};
    }
    return result;
  }

  // The stride between an operand's matrices, which has to be the same throughout.
  [[nodiscard]] int matrix_stride(int i) const {
    const TensorType& type = signature_.in(i);
    const Shape batch = leading_axes(signature_.out());
    const Walk walk = make_walk(batch, broadcast_strides(leading_axes(type), batch));
    require(walk.axes == 1);
    return narrow(walk.strides[0] * product(type.shape, type.rank() - 2, type.rank()));
  }

  // A mask only spares the CPU work, so it is ignored.
  [[nodiscard]] Instruction matmul(const ops::MatMul& op) const {
    require(op.division.scheme == Scheme::kNone);
    Instruction result{.uses = {input(0), input(1)}};
    const Use written = output();
    const int depth = narrow(signature_.in(0).shape.back());
    const int columns = narrow(signature_.out().shape.back());
    const int all_rows = narrow(signature_.out().elements() / columns);
    ProductOp p{1, all_rows, columns, depth, depth, 0, 0, op.b_is_transposed, false};
    const kernels::WeightLayout layout =
        op.gates > 0 ? ops::gate_layout(signature_.in(1).shape, op.gates, lanes_)
                     : kernels::WeightLayout{depth, columns, op.b_is_transposed ? 1 : columns,
                                             op.b_is_transposed ? depth : 1};
    if (product(leading_axes(signature_.in(1))) > 1) {
      p.matrices = narrow(product(leading_axes(signature_.out())));
      p.rows = all_rows / p.matrices;
      p.a_matrix_stride = matrix_stride(0);
      p.b_matrix_stride = matrix_stride(1);
    } else if (op.gates > 0 || signature_.constant(1) != nullptr) {
      result.uses[1] = packed_weights(1, layout);
      p.b_is_transposed = p.b_is_packed = true;
    }
    if (op.has_bias) result.uses.push_back(op.gates > 0 ? packed_bias(2, layout) : input(2));
    result.uses.push_back(written);
    result.op = {.kind = Op::Kind::kProduct,
                 .has_bias = op.has_bias,
                 .activation = known_function(op.activation),
                 .product = p};
    divide_among_teams(result.op, all_rows * ceil_div(columns, kTeamColumns), depth);
    return result;
  }

  [[nodiscard]] Instruction cell(const ops::FusedCell& op) const {
    require(op.division.scheme == Scheme::kNone);
    const Index gates = gate_count(op.kind);
    const int weights = 1 + op.states;
    const kernels::WeightLayout layout =
        ops::gate_layout(signature_.in(weights).shape, gates, lanes_);
    const Shape& state = signature_.out().shape;
    Instruction result{
        {.kind = Op::Kind::kCell,
         .has_bias = op.has_bias,
         .cell = {op.kind, op.states, narrow(gates), narrow(state[0]), narrow(state[1]),
                  narrow(layout.depth), narrow(lanes_), op.has_mask}}};
    divide_among_teams(result.op, product(state), layout.depth);
    for (int i = 0; i < weights; ++i) result.uses.push_back(input(i));
    result.uses.push_back(packed_weights(weights, layout));
    if (op.has_bias) result.uses.push_back(packed_bias(weights + 1, layout));
    if (op.has_mask) result.uses.push_back(input(signature_.inputs() - 1, Walk{}));
    for (int i = 0; i < std::ssize(node_.outputs); ++i) result.uses.push_back(output(i));
    return result;
  }

  [[nodiscard]] static RowsOp::Kind rows_kind(ops::RowFunction::Kind kind) {
    using From = ops::RowFunction::Kind;
    if (kind == From::kSum) return RowsOp::Kind::kSum;
    if (kind == From::kMean) return RowsOp::Kind::kMean;
    if (kind == From::kSoftmax) return RowsOp::Kind::kSoftmax;
    if (kind == From::kLogSoftmax) return RowsOp::Kind::kLogSoftmax;
    require(kind == From::kLayerNorm);
    return RowsOp::Kind::kLayerNorm;
  }

  [[nodiscard]] Instruction rows(const ops::RowWise& op) const {
    const ops::RowFunction function = op.function();
    const int count = narrow(op.rows(signature_));
    Instruction result{{.kind = Op::Kind::kRows,
                        .items = count,
                        .rows = {rows_kind(function.kind), count, narrow(op.columns(signature_)),
                                 function.epsilon, 1}}};
    for (int i = 0; i < signature_.inputs(); ++i) result.uses.push_back(input(i));
    result.uses.push_back(output());
    return result;
  }

  [[nodiscard]] Instruction inner_sum(const ops::AxisReduction& op) const {
    require(op.kind == kernels::BinaryKind::kAdd);
    const kernels::Slabs slabs = ops::slabs_of(signature_.in(0).shape, op.axes);
    const int count = narrow(signature_.out().elements());
    return {{.kind = Op::Kind::kRows,
             .items = count,
             .rows = {op.is_mean ? RowsOp::Kind::kMean : RowsOp::Kind::kSum, count,
                      narrow(slabs.length), 0, narrow(slabs.inner)}},
            {input(0), output()}};
  }

  [[nodiscard]] Instruction convolution(const ops::PlaneConvolution& op) const {
    const auto axis = [](const ops::WindowAxis& a) {
      (void)narrow(a.output * a.stride + a.span());  // The farthest that a tap reaches.
      return ConvolutionOp::Axis{narrow(a.input),    narrow(a.output),   narrow(a.taps),
                                 narrow(a.stride),   narrow(a.dilation), narrow(a.spacing),
                                 narrow(a.pad_front)};
    };
    const Shape& weights = signature_.in(1).shape;
    const int count = narrow(signature_.out().elements());
    require(signature_.inputs() <= 3 && !op.pools);
    Instruction result{
        {.kind = Op::Kind::kConvolution,
         .has_bias = signature_.inputs() > 2,
         .items = narrow(ceil_div(count, kWarpLanes)),
         .activation = known_function(op.activation),
         .convolution = {axis(op.window[0]), axis(op.window[1]), count, narrow(op.groups),
                         narrow(weights[1]), narrow(weights[0] / op.groups)}}};
    for (int i = 0; i < signature_.inputs(); ++i) result.uses.push_back(input(i));
    result.uses.push_back(output());
    return result;
  }

  const ir::Node& node_;
  ops::Signature signature_;
  Index lanes_;
};

}  // namespace

std::vector<Instruction> translate(const ir::Graph& graph, const ir::Node& node, Index lanes) {
  if (node.annotation && node.annotation->device == "cpu") return {};
  try {
    return Translator(graph, node, lanes).run();
  } catch (const StaysOnCpu&) {
    return {};
  }
}

}  // namespace rondel::cuda
