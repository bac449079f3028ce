// Einsum, as transpositions around batched matrix products, taking the operands from the left.
#include <array>
#include <cctype>
#include <map>
#include <set>

#include "onnx/ops/op_table.h"
#include "primitives/matmul.h"
#include "primitives/movement.h"
#include "primitives/reduction.h"

namespace rondel::ops {
namespace {

// A tensor with a label for each axis. The axes of an ellipsis get control characters, counted so
// that they line up from the right and sort before the letters.
struct Term {
  ValueId value;
  std::string labels;
};

bool holds(std::string_view labels, char label) { return labels.find(label) != std::string::npos; }

[[noreturn]] void refuse(std::string_view equation, std::string_view why) {
  fail(ErrorCode::kInvalidModel, "equation {} {}", quote(equation), why);
}

std::string expand_ellipsis(std::string text, Index axes, std::string_view equation) {
  const std::size_t dots = text.find("...");
  if (dots != std::string::npos) text.erase(dots, 3);
  if (!std::ranges::all_of(text, [](unsigned char c) { return std::isalpha(c) != 0; })) {
    refuse(equation, "may hold only letters and one ellipsis in each term");
  }
  for (Index i = 0; dots != std::string::npos && i < axes; ++i) {
    text.insert(dots, 1, static_cast<char>(static_cast<Index>(kMaxRank) - i));
  }
  return text;
}

// Takes the diagonal wherever a label is repeated.
Term without_repeats(Builder& b, const Term& term) {
  if (std::set(term.labels.begin(), term.labels.end()).size() == term.labels.size()) return term;
  const Shape shape = b.shape(term.value);
  const Shape strides = dense_strides(shape);
  std::string labels;
  Move move;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::size_t seen = labels.find(term.labels[axis]);
    if (seen == std::string::npos) {
      labels += term.labels[axis];
      move.extents.push_back(shape[axis]);
      move.from_strides.push_back(strides[axis]);
    } else if (move.extents[seen] == shape[axis]) {
      move.from_strides[seen] += strides[axis];
    } else {
      fail(ErrorCode::kInvalidInput, "shape {} has no diagonal", to_string(shape));
    }
  }
  move.to_strides = dense_strides(move.extents);
  return {rearrange(b, {term.value}, {move}, move.extents), labels};
}

// Sums over the axes that `wanted` lacks, and puts the rest in its order.
ValueId arranged(Builder& b, const Term& term, std::string_view wanted) {
  std::vector<bool> summed;
  std::string kept;
  for (const char label : term.labels) {
    summed.push_back(!holds(wanted, label));
    if (!summed.back()) kept += label;
  }
  Shape order;
  for (const char label : wanted) order.push_back(static_cast<Index>(kept.find(label)));
  return transpose(b, kept == term.labels ? term.value : reduce_sum(b, term.value, summed), order);
}

// `later` has the labels that the result must keep.
Term contract(Builder& b, const Term& left, const Term& right, std::string_view later) {
  std::string batch;
  std::string rows;
  std::string inner;
  std::string columns;
  std::map<char, Dim> extents;
  for (const Term* term : {&left, &right}) {
    for (std::size_t axis = 0; axis < term->labels.size(); ++axis) {
      const char label = term->labels[axis];
      const Dim extent = b.dims(term->value)[axis];
      const auto [known, first] = extents.emplace(label, extent);
      known->second = broadcast_shapes(Dims{known->second}, Dims{extent})[0];
      if (!first) {
        (holds(later, label) ? batch : inner) += label;
      } else if (holds(later, label) && !(term == &left && holds(right.labels, label))) {
        (term == &left ? rows : columns) += label;
      }
    }
  }
  const auto shape_of = [&](const std::string& labels) {
    Dims shape;
    for (const char label : labels) shape.push_back(extents[label]);
    return shape;
  };
  const auto matrices = [&](const Term& term, const std::string& down, const std::string& across) {
    const std::string labels = batch + down + across;
    const ValueId whole = expand(b, arranged(b, term, labels), shape_of(labels));
    return reshape(b, whole,
                   {product(shape_of(batch)), product(shape_of(down)), product(shape_of(across))});
  };
  const ValueId a = matrices(left, rows, inner);
  const std::string labels = batch + rows + columns;
  return {reshape(b, matmul(b, a, matrices(right, inner, columns)), shape_of(labels)), labels};
}

Values lower_einsum(OpContext& op) {
  std::string equation = op.required<std::string>("equation");
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  const std::string operands = equation.substr(0, arrow) + ",";
  if (op.input_count() == 0 || std::ranges::count(operands, ',') != op.input_count()) {
    refuse(equation, fmt::format("does not have {} operands", op.input_count()));
  }

  std::vector<Term> terms;
  std::map<char, int> uses;
  Index ellipsis_axes = 0;
  for (std::size_t begin = 0; begin < operands.size(); begin = operands.find(',', begin) + 1) {
    const int input = static_cast<int>(terms.size());
    const std::string text = operands.substr(begin, operands.find(',', begin) - begin);
    const Index unnamed = op.rank(input) - std::ssize(expand_ellipsis(text, 0, equation));
    const std::string labels = expand_ellipsis(text, unnamed, equation);
    if (std::ssize(labels) != op.rank(input)) {
      refuse(equation,
             fmt::format("does not fit an operand of shape {}", to_string(op.shape(input))));
    }
    ellipsis_axes = std::max(ellipsis_axes, unnamed);
    for (const char label : labels) ++uses[label];
    terms.push_back(without_repeats(op.b, {op.input(input), labels}));
  }

  const bool implicit = arrow == std::string::npos;
  std::string result =
      expand_ellipsis(implicit ? "..." : equation.substr(arrow + 2), ellipsis_axes, equation);
  for (const auto& [label, count] : uses) {
    if (implicit && count == 1 && std::isalpha(label) != 0) result += label;
  }
  for (const char label : result) {
    if (!uses.contains(label) || std::ranges::count(result, label) > 1) {
      refuse(equation, "has an output label that is repeated or that no operand has");
    }
  }

  Term total = terms[0];
  for (std::size_t next = 1; next < terms.size(); ++next) {
    std::string later = result;
    for (std::size_t i = next + 1; i < terms.size(); ++i) later += terms[i].labels;
    total = contract(op.b, total, terms[next], later);
  }
  return {arranged(op.b, total, result)};
}

constexpr std::array kEinsumRows{OpDef{"Einsum", 64, lower_einsum, "equation"}};

}  // namespace

std::span<const OpDef> einsum_operators() { return kEinsumRows; }

}  // namespace rondel::ops
