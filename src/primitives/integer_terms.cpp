#include "primitives/integer_terms.h"

#include <algorithm>

#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/movement.h"

namespace rondel::ops {
namespace {

// Gates that follow one another become interleaved a vector at a time, and padded with zeros.
ValueId in_cell_order(Builder& b, ValueId term, Index gates) {
  const Index lanes = b.target().kernels.lanes;
  const Index units = b.shape(term)[0] / gates;
  const Index width = round_up(units, lanes);
  term = reshape(b, term, Shape{gates, units});
  if (width > units)
    term = concat(b, {term, zeros(b, b.dtype(term), Shape{gates, width - units})}, 1);
  term = transpose(b, reshape(b, term, Shape{gates, width / lanes, lanes}), {1, 0, 2});
  return reshape(b, term, Shape{gates * width});
}

bool is_constant_zero(const Builder& b, ValueId value) {
  const std::optional<Tensor> known = b.constant_of(value);
  return known && std::ranges::count(known->bytes(), std::byte{0}) == std::ssize(known->bytes());
}

}  // namespace

IntegerTerms IntegerTerms::append(Builder& b, const IntegerProduct& product, Index outputs,
                                  Index gates, int zero_shift, Values& inputs) {
  const auto as_it_is = [&](ValueId term) {
    if (term == kAbsent) return -1;
    inputs.push_back(term);
    return static_cast<int>(inputs.size()) - 1;
  };
  const auto for_each_output = [&](ValueId term) {
    if (term == kAbsent) return -1;
    term = expand(b, reshape(b, term, Shape{b.type(term).elements()}), Shape{outputs});
    return as_it_is(gates > 0 ? in_cell_order(b, term, gates) : term);
  };
  ValueId zeros = b.constant(Tensor::copy_of<std::int32_t>({}, {zero_shift}));
  if (product.weights.zero != kAbsent)
    zeros = add(b, cast(b, product.weights.zero, DType::kInt32), zeros);
  return {.x_zero = as_it_is(product.x.zero),
          .x_scale = as_it_is(product.x.scale),
          .zeros = for_each_output(is_constant_zero(b, zeros) ? kAbsent : zeros),
          .scales = for_each_output(product.weights.scale),
          .offsets = for_each_output(product.offsets),
          .biases = for_each_output(product.biases)};
}

}  // namespace rondel::ops
