#include "primitives/primitive.h"

#include "base/fail.h"

namespace rondel::ops {

void Primitive::differentiate(Backward& /*d*/) const {
  fail(ErrorCode::kUnsupported, "rondel has no gradient for this operator");
}

SliceAxes slice_broadcast(const Signature& node, int input, Index axis) {
  const Index from_end = node.in(input).rank() - axis;
  SliceAxes axes{{}, node.out().rank() - from_end};
  for (int i = 0; i < node.inputs(); ++i) {
    const Index own = node.in(i).rank() - from_end;
    axes.inputs.push_back(own >= 0 && node.in(i).shape[own] != 1 ? own : SliceAxes::kWhole);
  }
  return axes;
}

std::optional<SliceAxes> slice_first_input(const Signature& node, int input, Index axis,
                                           bool separable) {
  if (input != 0 || !separable) return std::nullopt;
  SliceAxes axes{std::vector(node.inputs(), SliceAxes::kWhole), axis};
  axes.inputs[0] = axis;
  return axes;
}

}  // namespace rondel::ops
