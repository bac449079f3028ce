#include "cuda/instruction.h"

#include <algorithm>
#include <bit>

namespace rondel::cuda {

Index Instruction::work() const noexcept {
  constexpr Index kMinDepth = 128;
  const int teams = kWarpLanes / op.team_lanes;
  Index depth = 0;
  if (op.kind == Op::Kind::kProduct) depth = Index{op.product.depth} * teams;
  if (op.kind == Op::Kind::kCell) depth = Index{op.cell.depth} * teams;
  if (op.kind == Op::Kind::kRows) depth = op.rows.columns;
  if (op.kind == Op::Kind::kConvolution) {
    const ConvolutionOp& c = op.convolution;
    depth = Index{c.channels} * c.down.taps * c.across.taps * kWarpLanes / kTeamColumns;
  }
  return Index{op.items} * kTeamColumns * std::max(depth, kMinDepth);
}

// The indexing and the gates cost a warp as much for one team as for eight, so teams are as small
// as will leave a lane only a few reads. Below eight lanes, though, they would read part of a line.
void divide_among_teams(Op& op, Index pieces, Index depth) noexcept {
  constexpr Index kLaneDepth = 4 * kQuadFloats;
  const Index least = depth > kTeamColumns * kQuadFloats ? 8 : kTeamColumns;
  const Index lanes = std::clamp<Index>(ceil_div(depth, kLaneDepth), least, kWarpLanes);
  op.team_lanes = static_cast<int>(std::bit_ceil(static_cast<unsigned>(lanes)));
  op.items = static_cast<int>(ceil_div(pieces, kWarpLanes / op.team_lanes));
}

Instruction make_map(Index count) {
  Instruction map;
  map.op.map.count = static_cast<int>(count);
  map.op.items = static_cast<int>(ceil_div(count, kWarpLanes));
  return map;
}

Instruction make_copy(Use from, Use to, const TensorType& type) {
  const bool holds_bytes = type.dtype != DType::kFloat32;
  Instruction copy = make_map(holds_bytes ? type.bytes() : type.elements());
  from.operand = to.operand = {.bytes = static_cast<int>(type.bytes()), .holds_bytes = holds_bytes};
  to.operand.is_written = true;
  copy.uses = {from, to};
  copy.terms = {{Term::Kind::kLoad}, {Term::Kind::kStore}};
  return copy;
}

}  // namespace rondel::cuda
