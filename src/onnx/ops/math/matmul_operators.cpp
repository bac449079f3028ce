// MatMul and Gemm.

#include <array>

#include "onnx/ops/op_table.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/matmul.h"
#include "primitives/movement.h"

namespace rondel::ops {
namespace {

Values lower_matmul(OpContext& op) { return {matmul(op.b, op.input(0), op.input(1))}; }

Values lower_gemm(OpContext& op) {
  Builder& b = op.b;
  ValueId x = op.input(0);
  if (op.rank(1) != 2) {
    fail(ErrorCode::kInvalidInput, "expected a matrix for B, got shape {}", to_string(op.shape(1)));
  }
  if (op.flag("transA") && op.rank(0) > 1) x = move_axis(b, x, op.rank(0) - 1, op.rank(0) - 2);
  const auto scaled = [&](ValueId value, const char* attribute) {
    const auto factor = op.get<float>(attribute, 1);
    return factor == 1 ? value : multiply(b, value, like(b, value, factor));
  };
  const ValueId y = scaled(matmul(b, x, op.input(1), op.flag("transB")), "alpha");
  if (!op.has(2) || op.get<float>("beta", 1) == 0) return {y};
  (void)expand(b, op.input(2), b.dims(y));  // Only C may broadcast.
  return {add(b, y, scaled(op.input(2), "beta"))};
}

constexpr std::array kMatmulRows{OpDef{"Gemm", 3, lower_gemm, "alpha beta transA transB"},
                                 OpDef{"MatMul", 2, lower_matmul}};

}  // namespace

std::span<const OpDef> matmul_operators() { return kMatmulRows; }

}  // namespace rondel::ops
