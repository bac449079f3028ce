// Cast and CastLike.

#include <array>

#include "ir/element_codes.h"
#include "onnx/ops/op_table.h"
#include "primitives/cast.h"

namespace rondel::ops {
namespace {

Values lower_cast(OpContext& op) {
  return {cast(op.b, op.input(0), ir::dtype_from_onnx(op.required<Index>("to")))};
}

Values lower_cast_like(OpContext& op) { return {cast(op.b, op.input(0), op.b.dtype(op.input(1)))}; }

constexpr std::array kCastRows{OpDef{"Cast", 1, lower_cast, "round_mode saturate to"},
                               OpDef{"CastLike", 2, lower_cast_like, "round_mode saturate"}};

}  // namespace

std::span<const OpDef> cast_operators() { return kCastRows; }

}  // namespace rondel::ops
