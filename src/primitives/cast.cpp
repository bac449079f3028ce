#include "primitives/cast.h"

#include <cmath>

#include "primitives/backward.h"
#include "primitives/cost.h"
#include "primitives/elementwise.h"
#include "primitives/length_tensor.h"

namespace rondel::ops {
namespace {

struct IsNonZero {
  template <class T>
  std::uint8_t operator()(T x) const noexcept {
    return x != 0 ? 1 : 0;
  }
};

// No vector converts a float to 64 bits before AVX-512.
struct ThroughInt32 {
  static bool takes(float x) noexcept { return std::abs(x) < 0x1p31F; }
  std::int64_t operator()(float x) const noexcept { return static_cast<std::int32_t>(x); }
};

struct ToHalf {
  Half operator()(double x) const noexcept { return Half(x); }
};

// Integers have a gradient only if they are levels of a quantised signal.
void differentiate_cast(Backward& d) {
  const DType from = d.b.dtype(d.in());
  if (!is_float(from)) fail(ErrorCode::kUnsupported, "a quantised tensor has no gradient");
  d.give(0, cast(d.b, d.gradient(), from == DType::kFloat16 ? DType::kFloat32 : from));
}

}  // namespace

Kernel Float16Cast::compile(const Signature& node, const Target& target) const {
  const Index count = node.out().elements();
  const auto run = [count, &table = target.kernels, narrows = node.out().dtype == DType::kFloat16](
                       const Call& call, Index step) {
    if (narrows)
      return table.to_float16(call.in<float>(0, step), call.out<std::uint16_t>(0, step), count);
    table.from_float16(call.in<std::uint16_t>(0, step), call.out<float>(0, step), count);
  };
  return {.run = each_step(run), .step_ns = cost::map_ns(count)};
}

void Float16Cast::differentiate(Backward& d) const { differentiate_cast(d); }

ScalarMap::Row casting_row(DType from, DType to) {
  if (from == DType::kFloat16 || to == DType::kFloat16) return nullptr;
  if (from == DType::kFloat32 && to == DType::kInt64)
    return quick_scalar_row<ThroughInt32, Convert<std::int64_t>, float>;
  return visit_dtype(from, [&]<class From>(From) -> ScalarMap::Row {
    if (to == DType::kBool) return scalar_row<IsNonZero, From>;
    return visit_dtype(
        to, []<class To>(To) -> ScalarMap::Row { return scalar_row<Convert<To>, From>; });
  });
}

ValueId cast(Builder& b, ValueId x, DType dtype) {
  if (b.dtype(x) == dtype) return x;
  if (b.dtype(x) == DType::kString || dtype == DType::kString)
    fail(ErrorCode::kUnsupported, "cannot convert {} to {}", name_of(b.dtype(x)), name_of(dtype));
  if (const ValueId lengths = cast_lengths(b, x, dtype); lengths != kAbsent) return lengths;
  if (b.dtype(x) == DType::kFloat16)
    return cast(b, b.emit(Float16Cast{}, {x}, {DType::kFloat32, b.dims(x)}), dtype);
  // Through float32 a double would be rounded twice. An integer that it rounds overflows anyway.
  if (dtype == DType::kFloat16 && b.dtype(x) == DType::kFloat64)
    return apply(b, scalar_row<ToHalf, double>, {x}, dtype, differentiate_cast);
  if (dtype == DType::kFloat16)
    return b.emit(Float16Cast{}, {cast(b, x, DType::kFloat32)}, {dtype, b.dims(x)});
  const ValueId y = apply(b, casting_row(b.dtype(x), dtype), {x}, dtype, differentiate_cast);
  const std::optional<Dim> fill = b.graph().constant(x) == nullptr ? b.fill_of(x) : std::nullopt;
  if (fill && survives_cast(*fill, b.dtype(x), dtype)) b.set_fill(y, *fill);
  return y;
}

ValueId widened(Builder& b, ValueId x) {
  return x != kAbsent && b.dtype(x) == DType::kFloat16 ? cast(b, x, DType::kFloat32) : x;
}

ValueId like(Builder& b, ValueId x, double value) {
  return cast(b, b.constant(Tensor::copy_of<double>({}, {value})), b.dtype(x));
}

}  // namespace rondel::ops
