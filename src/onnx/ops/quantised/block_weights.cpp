// MatMulNBits: weights of a few bits in blocks, which multiply float32 and so are unpacked to it.
#include <array>

#include "onnx/ops/op_table.h"
#include "onnx/ops/quantised/quantised.h"
#include "primitives/arithmetic.h"
#include "primitives/matmul.h"

namespace rondel::ops {
namespace {

Tensor constant_of_size(const OpContext& op, int input, std::string_view role, DType dtype,
                        Index count) {
  const std::optional<Tensor> tensor = op.b.constant_of(op.input(input));
  if (!tensor) fail(ErrorCode::kUnsupported, "expected {} to be a constant", role);
  if (tensor->dtype() != dtype || product(tensor->shape()) != count) {
    fail(ErrorCode::kInvalidModel, "expected {} with {} elements of {}, got {}", role, count,
         name_of(dtype), to_string(type_of(*tensor)));
  }
  return *tensor;
}

// The first of a byte's numbers is in its lowest bits.
float packed_number(const std::uint8_t* bytes, Index index, Index bits) {
  return static_cast<float>(bytes[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1));
}

// One for each block of each column.
std::vector<float> block_zero_points(const OpContext& op, Index columns, Index blocks, Index bits) {
  std::vector<float> zeros(columns * blocks, static_cast<float>(1 << (bits - 1)));
  if (!op.has(3)) return zeros;
  if (op.b.dtype(op.input(3)) == DType::kFloat32) {
    const Tensor given = constant_of_size(op, 3, "zero_points", DType::kFloat32, columns * blocks);
    return {given.values<float>().begin(), given.values<float>().end()};
  }
  const Index column_bytes = ceil_div(blocks * bits, 8);
  const Tensor given =
      constant_of_size(op, 3, "zero_points", DType::kUint8, columns * column_bytes);
  const std::uint8_t* bytes = given.values<std::uint8_t>().data();
  for (Index i = 0; i < columns * blocks; ++i)
    zeros[i] = packed_number(bytes + i / blocks * column_bytes, i % blocks, bits);
  return zeros;
}

// For each input, the block whose scale and zero point it takes.
std::vector<Index> blocks_of_inputs(const OpContext& op, Index depth, Index block_size) {
  std::vector<Index> block_of(depth);
  for (Index k = 0; k < depth; ++k) block_of[k] = k / block_size;
  if (!op.has(4)) return block_of;
  Shape given = op.known_integers(4);
  const Index blocks = ceil_div(depth, block_size);
  if (std::ssize(given) < depth ||
      std::ranges::any_of(given, [&](Index block) { return block < 0 || block >= blocks; })) {
    fail(ErrorCode::kInvalidModel, "expected g_idx with {} numbers from 0 to {}", depth,
         blocks - 1);
  }
  return given;
}

Values lower_matmul_nbits(OpContext& op) {
  const ValueId y = matmul(op.b, op.input(0), unpacked_weights(op), true);
  return {op.has(5) ? add(op.b, y, op.floats(5, "bias", {op.required<Index>("N")})) : y};
}

constexpr std::array kBlockWeightRows{OpDef{"com.microsoft.MatMulNBits", 6, lower_matmul_nbits,
                                            "K N accuracy_level bits block_size weight_prepacked",
                                            "Weights that are fed, empty or prepacked"}};

}  // namespace

ValueId unpacked_weights(const OpContext& op) {
  const auto depth = op.required<Index>("K");
  const auto columns = op.required<Index>("N");
  const auto bits = op.get<Index>("bits", 4);
  const auto block_size = op.required<Index>("block_size");
  if (op.b.dtype(op.input(1)) == DType::kFloat32) return op.floats(1, "B", {columns, depth});
  if ((bits != 2 && bits != 4 && bits != 8) || block_size < 16 || block_size > (1 << 20) ||
      block_size % 16 != 0 || depth <= 0 || columns <= 0 || op.flag("weight_prepacked")) {
    fail(ErrorCode::kUnsupported,
         "expected a matrix of 2, 4 or 8 bits in blocks of 16 or more that is not prepacked, got "
         "{} by {} of {} bits in blocks of {}",
         depth, columns, bits, block_size);
  }
  op.b.check({DType::kFloat32, {columns, depth}});
  const Index blocks = ceil_div(depth, block_size);
  const Index column_bytes = blocks * block_size * bits / 8;
  const Tensor packed = constant_of_size(op, 1, "B", DType::kUint8, columns * column_bytes);
  const Tensor scales = constant_of_size(op, 2, "scales", DType::kFloat32, columns * blocks);
  const std::vector<float> zeros = block_zero_points(op, columns, blocks, bits);
  const std::vector<Index> block_of = blocks_of_inputs(op, depth, block_size);
  Tensor weights = op.b.allocate({DType::kFloat32, {columns, depth}});
  float* weight = weights.mutable_values<float>().data();
  for (Index column = 0; column < columns; ++column) {
    const std::uint8_t* bytes = packed.values<std::uint8_t>().data() + column * column_bytes;
    const float* scale = scales.values<float>().data() + column * blocks;
    const float* zero = zeros.data() + column * blocks;
    for (Index k = 0; k < depth; ++k)
      *weight++ = (packed_number(bytes, k, bits) - zero[block_of[k]]) * scale[block_of[k]];
  }
  return op.b.constant(std::move(weights));
}

std::span<const OpDef> block_weight_operators() { return kBlockWeightRows; }

}  // namespace rondel::ops
