#include "primitives/backward.h"

#include "primitives/arithmetic.h"
#include "primitives/reduction.h"
#include "primitives/row_sums.h"
#include "primitives/unmove.h"

namespace rondel::ops {
namespace {

ValueId sum_down_to(Builder& b, ValueId x, const Shape& shape) {
  constexpr Index kMinColumns = 8;
  const Shape from = b.shape(x);
  const Index size = product(shape);
  if (product(from) == size) return reshape(b, x, shape);
  const Shape to = joined(Shape(from.size() - shape.size(), 1), shape);
  std::vector<bool> axes;
  bool keeps_an_axis = false;
  bool sums_rows = true;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    axes.push_back(to[axis] != from[axis]);
    sums_rows &= !(axes.back() && keeps_an_axis);
    keeps_an_axis |= to[axis] != 1;
  }
  if (sums_rows && size >= kMinColumns && b.dtype(x) == DType::kFloat32)
    return reshape(b, column_sum(b, reshape(b, x, {product(from) / size, size})), shape);
  return reshape(b, reduce_sum(b, x, axes), shape);
}

}  // namespace

TensorType Adjoints::type(ValueId value) const {
  const DType dtype = b_.dtype(value);
  return {dtype == DType::kFloat16 ? DType::kFloat32 : dtype, b_.shape(value)};
}

void Adjoints::add(ValueId value, ValueId term) {
  terms_[value].push_back(sum_down_to(b_, term, b_.shape(value)));
}

void Adjoints::add_moved(ValueId value, ValueId gradient, const std::vector<Move>& moves) {
  Pieces& pieces = pieces_[value];
  for (const Move& move : moves)
    pieces.moves.emplace_back(move).input = static_cast<int>(pieces.gradients.size());
  pieces.gradients.push_back(gradient);
}

Values Adjoints::terms(ValueId value) {
  if (auto found = pieces_.extract(value))
    add(value, unmove(b_, found.mapped().gradients, found.mapped().moves, b_.shape(value)));
  return has(value) ? terms_[value] : Values{};
}

ValueId Adjoints::total(ValueId value) {
  if (!has(value)) return zeros(b_, type(value).dtype, b_.shape(value));
  const ValueId whole = sum(terms(value));
  terms_[value] = {whole};
  return whole;
}

ValueId Adjoints::sum(std::span<const ValueId> terms) {
  // From the back, since in a step net only the first waits for the recurrence.
  ValueId whole = terms.back();
  for (std::size_t i = terms.size() - 1; i-- > 0;) whole = ops::add(b_, terms[i], whole);
  return whole;
}

Values Backward::gradient_in_parts(int output) {
  const Values terms = adjoints_.terms(out(output));
  if (terms.size() < 2) return {gradient(output)};
  return {terms[0], adjoints_.sum(std::span(terms).subspan(1))};
}

void Backward::give(int input, ValueId term) {
  if (wants(input)) adjoints_.add(in(input), term);
}

void Backward::give_moved(int input, ValueId gradient, const std::vector<Move>& moves) {
  if (wants(input)) adjoints_.add_moved(in(input), gradient, moves);
}

Values Backward::extend(std::shared_ptr<const ir::Operation> operation,
                        const std::vector<TensorType>& more) {
  Values added;
  for (const TensorType& type : more) {
    b.check(type);
    added.push_back(b.graph().add_value(type));
  }
  ir::Node& node = b.graph().nodes[index_];
  node.operation = std::move(operation);
  node.outputs.insert(node.outputs.end(), added.begin(), added.end());
  return added;
}

}  // namespace rondel::ops
