#include "cuda/instruction.h"

#include <algorithm>

namespace rondel::cuda {

Index Instruction::work() const noexcept {
  constexpr Index kLeastDepth = 128;
  Index depth = 0;
  if (op.kind == Op::Kind::kProduct) depth = op.product.depth;
  if (op.kind == Op::Kind::kCell) depth = op.cell.depth;
  if (op.kind == Op::Kind::kRows) depth = op.rows.columns;
  if (op.kind == Op::Kind::kConvolution) {
    const ConvolutionOp& c = op.convolution;
    depth = Index{c.channels} * c.down.taps * c.across.taps * kWarpLanes / kWarpColumns;
  }
  return Index{op.items} * kWarpColumns * std::max(depth, kLeastDepth);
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
