#include "primitives/length_tensor.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

namespace rondel::ops {
namespace {

// The largest number up to which the type holds every whole one, or 0 if lengths are not kept in
// it.
Index exact_limit(DType dtype) {
  if (dtype == DType::kInt64 || dtype == DType::kFloat64) return Index{1} << 48;
  if (dtype == DType::kInt32) return std::numeric_limits<std::int32_t>::max();
  return dtype == DType::kFloat32 ? Index{1} << 24 : 0;
}

}  // namespace

Kernel LengthTensor::compile(const Signature& node, const Target& /*target*/) const {
  Shape numbers;
  for (const Dim& element : elements_) numbers.push_back(node.value_of(element));
  return {
      .run = each_step([tensor = whole_numbers(node.out(), numbers)](const Call& call, Index step) {
        std::ranges::copy(tensor.bytes(), call.out<std::byte>(0, step));
      })};
}

Tensor whole_numbers(const TensorType& type, const Shape& numbers) {
  Tensor tensor(type.dtype, type.shape);
  visit_dtype(type.dtype, [&]<class T>(T) {
    auto* elements = reinterpret_cast<T*>(tensor.mutable_bytes().data());
    for (const Index number : numbers) *elements++ = static_cast<T>(number);
  });
  return tensor;
}

std::optional<Shape> as_whole_numbers(const Tensor& tensor) {
  if (tensor.dtype() == DType::kFloat16 || tensor.dtype() == DType::kUint64 ||
      tensor.dtype() == DType::kString)
    return std::nullopt;
  return visit_dtype(tensor.dtype(), [&]<class T>(T) -> std::optional<Shape> {
    Shape numbers;
    for (const T element : std::span(reinterpret_cast<const T*>(tensor.bytes().data()),
                                     tensor.bytes().size() / sizeof(T))) {
      if constexpr (std::is_floating_point_v<T>) {
        if (!(std::abs(element) < 0x1p24) || element != std::floor(element)) return std::nullopt;
      }
      numbers.push_back(static_cast<Index>(element));
    }
    return numbers;
  });
}

ValueId map_lengths(Builder& b, const Values& inputs, DType dtype, LengthFunction f) {
  if (std::ranges::none_of(inputs, [&](ValueId input) { return b.holds_lengths(input); }))
    return kAbsent;
  Shape shape;
  std::vector<Dims> operands;
  for (const ValueId input : inputs) {
    std::optional<Dims> elements = b.elements_of(input);
    // Floats that hold lengths are exact, so they can be compared. Their arithmetic could round.
    if (!elements || (kind_of(b.dtype(input)) == 'f' && dtype != DType::kBool)) return kAbsent;
    shape = broadcast_shapes(shape, b.shape(input));
    operands.push_back(std::move(*elements));
  }
  Dims results;
  for (Index i = 0; i < product(shape); ++i) {
    Dims own;
    for (const Dims& operand : operands) {
      if (operand.size() != 1 && std::ssize(operand) != product(shape)) return kAbsent;
      own.push_back(operand[operand.size() == 1 ? 0 : i]);
    }
    const std::optional<Dim> result = f(own);
    if (!result || (dtype == DType::kInt32 && !survives_cast(*result, DType::kInt64, dtype)))
      return kAbsent;
    results.push_back(*result);
  }
  return b.tensor_of(dtype, shape, std::move(results));
}

bool survives_cast(const Dim& length, DType from, DType to) {
  const Index limit = std::min(exact_limit(from), exact_limit(to));
  return limit > 0 && length.fits(-limit, limit);
}

ValueId cast_lengths(Builder& b, ValueId x, DType dtype) {
  if (!b.holds_lengths(x)) return kAbsent;
  if (dtype == DType::kBool)
    return map_lengths(b, {x}, dtype,
                       [](const Dims& d) { return std::optional<Dim>(d[0] != 0 ? 1 : 0); });
  const Dims elements = b.elements_of(x).value();
  const auto survives = [&](const Dim& element) {
    return survives_cast(element, b.dtype(x), dtype);
  };
  return std::ranges::all_of(elements, survives) ? b.tensor_of(dtype, b.shape(x), elements)
                                                 : kAbsent;
}

}  // namespace rondel::ops
