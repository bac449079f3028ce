#include "primitives/plain.h"

#include "primitives/cast.h"
#include "primitives/cost.h"
#include "primitives/matmul.h"
#include "primitives/movement.h"
#include "primitives/nest.h"

namespace rondel::ops {
namespace {

// Integers are multiplied as uint64, which wraps as each of the others would.
void multiply_integers(const std::uint64_t* a, const std::uint64_t* b, std::uint64_t* c, Index rows,
                       Index depth, Index columns) noexcept {
  for (Index row = 0; row < rows; ++row, c += columns) {
    std::fill_n(c, columns, 0);
    for (Index k = 0; k < depth; ++k) {
      const std::uint64_t factor = *a++;
      for (Index column = 0; column < columns; ++column)
        c[column] += factor * b[k * columns + column];
    }
  }
}

template <class T>
ValueId product_as(Builder& b, ValueId x, ValueId y) {
  const Shape left = b.shape(x);
  const Shape right = b.shape(y);
  const Index rows = left.end()[-2];
  const Index depth = left.back();
  const Index columns = right.back();
  const Shape left_batch(left.begin(), left.end() - 2);
  const Shape right_batch(right.begin(), right.end() - 2);
  const Shape batch = broadcast_shapes(left_batch, right_batch);
  const TensorType result{dtype_of<T>(), joined(batch, {rows, columns})};
  b.check(result);
  const Nest matrices(batch, {broadcast_strides(left_batch, batch),
                              broadcast_strides(right_batch, batch), dense_strides(batch)});
  const auto run = [=, gemm = b.target().kernels.gemm_float64](const Call& call, Index step) {
    matrices.for_each_element([&](const Nest::Offsets& at) {
      const T* from = call.in<T>(0, step) + at[0] * rows * depth;
      T* to = call.out<T>(0, step) + at[2] * rows * columns;
      const T* weights = call.in<T>(1, step) + at[1] * depth * columns;
      if constexpr (std::is_same_v<T, double>) {
        gemm({from, weights, to, rows, depth, columns});
      } else {
        multiply_integers(from, weights, to, rows, depth, columns);
      }
    });
  };
  const double step_ns = cost::multiply_add_ns(result.elements(), 1) * static_cast<double>(depth);
  OpaquePrimitive primitive = plain_primitive(run, step_ns);
  primitive.gradient = [](Backward& d) { differentiate_product(d, false); };
  return b.emit(std::move(primitive), {cast(b, x, result.dtype), cast(b, y, result.dtype)}, result);
}

}  // namespace

OpaquePrimitive plain_primitive(std::function<void(const Call&, Index)> run, double step_ns,
                                Index scratch_bytes) {
  return OpaquePrimitive(
      [=, run = std::move(run)](const Signature& /*node*/, const Target& /*target*/) {
        return Kernel{.run = each_step(run), .scratch_bytes = scratch_bytes, .step_ns = step_ns};
      });
}

DType roomy_type(DType dtype) noexcept {
  return kind_of(dtype) == 'f' || dtype == DType::kUint64 ? dtype : DType::kInt64;
}

ValueId plain_product(Builder& b, ValueId x, ValueId y, bool y_is_transposed) {
  if (y_is_transposed) y = move_axis(b, y, b.rank(y) - 1, b.rank(y) - 2);
  if (b.dtype(x) == DType::kFloat64) return product_as<double>(b, x, y);
  return cast(b, product_as<std::uint64_t>(b, x, y), b.dtype(x));
}

}  // namespace rondel::ops
