// Cast and CastLike.

#include <array>

#include "base/bfloat16.h"
#include "ir/element_codes.h"
#include "onnx/ops/op_table.h"
#include "primitives/backward.h"
#include "primitives/cast.h"
#include "primitives/elementwise.h"

namespace rondel::ops {
namespace {

Values lower_cast(OpContext& op) {
  const auto code = op.required<Index>("to");
  const ValueId y = cast(op.b, op.input(0), ir::dtype_from_onnx(code));
  if (code != ir::kBfloat16Code) return {y};
  return {apply(op.b, scalar_row<RoundToBfloat16, float>, {y}, DType::kFloat32,
                [](Backward& d) { d.give(0, d.gradient()); })};
}

Values lower_cast_like(OpContext& op) { return {cast(op.b, op.input(0), op.b.dtype(op.input(1)))}; }

constexpr std::array kCastRows{
    OpDef{"Cast", 1, lower_cast, "round_mode saturate to", "To or from strings"},
    OpDef{"CastLike", 2, lower_cast_like, "round_mode saturate"}};

}  // namespace

std::span<const OpDef> cast_operators() { return kCastRows; }

}  // namespace rondel::ops
