#include "primitives/cast.h"

#include "primitives/backward.h"
#include "primitives/elementwise.h"

namespace rondel::ops {
namespace {

struct IsNonZero {
  template <class T>
  std::uint8_t operator()(T x) const noexcept {
    return x != 0 ? 1 : 0;
  }
};

struct ToHalf {
  Half operator()(double x) const noexcept { return Half(x); }
};

struct FromHalf {
  float operator()(Half x) const noexcept { return static_cast<float>(x); }
};

// Integers have a gradient only if they are levels of a quantised signal.
void differentiate_cast(Backward& d) {
  const DType from = d.b.dtype(d.in());
  if (!is_float(from)) fail(ErrorCode::kUnsupported, "a quantised tensor has no gradient");
  d.give(0, cast(d.b, d.gradient(), from == DType::kFloat16 ? DType::kFloat32 : from));
}

}  // namespace

ValueId cast(Builder& b, ValueId x, DType dtype) {
  if (b.dtype(x) == dtype) return x;
  if (b.dtype(x) == DType::kFloat16)
    return cast(b, apply(b, scalar_row<FromHalf, Half>, {x}, DType::kFloat32, differentiate_cast),
                dtype);
  if (dtype == DType::kFloat16)
    return apply(b, scalar_row<ToHalf, double>, {cast(b, x, DType::kFloat64)}, dtype,
                 differentiate_cast);
  const ScalarMap::Row row = visit_dtype(b.dtype(x), [&]<class From>(From) -> ScalarMap::Row {
    if (dtype == DType::kBool) return scalar_row<IsNonZero, From>;
    return visit_dtype(
        dtype, []<class To>(To) -> ScalarMap::Row { return scalar_row<Convert<To>, From>; });
  });
  return apply(b, row, {x}, dtype, differentiate_cast);
}

ValueId widened(Builder& b, ValueId x) {
  return x != kAbsent && b.dtype(x) == DType::kFloat16 ? cast(b, x, DType::kFloat32) : x;
}

ValueId like(Builder& b, ValueId x, double value) {
  return cast(b, b.constant(Tensor::copy_of<double>({}, {value})), b.dtype(x));
}

}  // namespace rondel::ops
