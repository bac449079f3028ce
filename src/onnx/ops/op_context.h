// One ONNX node while it is being lowered, and the row that says how.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/fail.h"
#include "ir/operator_call.h"
#include "primitives/builder.h"
#include "primitives/checks.h"

namespace rondel::ops {

// Errors thrown while lowering give only the cause. The caller adds the node.
class OpContext {
 public:
  // `inputs` are the node's, as values of `builder`.
  OpContext(Builder& builder, const ir::OperatorCall& call, Values inputs, int outputs)
      : b(builder), call_(call), inputs_(std::move(inputs)), outputs_(outputs) {}

  [[nodiscard]] const ir::OperatorCall& call() const noexcept { return call_; }
  [[nodiscard]] int opset() const noexcept { return call_.opset; }
  [[nodiscard]] int input_count() const noexcept { return call_.own_inputs; }
  [[nodiscard]] int output_count() const noexcept { return outputs_; }
  [[nodiscard]] bool has(int input) const noexcept {
    return input < input_count() && inputs_[input] != kAbsent;
  }

  // All of these throw Error if the input was left out.
  [[nodiscard]] ValueId input(int index) const;
  [[nodiscard]] Values inputs() const;
  [[nodiscard]] Shape shape(int index) const { return b.shape(input(index)); }  // It pins lengths.
  [[nodiscard]] Dims dims(int index) const { return b.dims(input(index)); }
  [[nodiscard]] Index rank(int index) const { return b.rank(input(index)); }
  // And these also if it has another type or shape: a node's floats are all float32 or all float64.
  // `role` is its name in the specification.
  [[nodiscard]] ValueId floats(int index) const;
  [[nodiscard]] ValueId floats(int index, std::string_view role, const Dims& expected) const;
  [[nodiscard]] Dims known_dims(int index) const;
  [[nodiscard]] Shape known_integers(int index) const;
  [[nodiscard]] Index known_integer(int index) const;
  // Of any numeric type.
  [[nodiscard]] std::vector<double> known_numbers(int index) const;
  // An input of int32 or int64, as int64.
  [[nodiscard]] ValueId indices(int index) const;

  // Null if it is absent. Throws Error if it is of another kind.
  template <class T>
  [[nodiscard]] const T* find(std::string_view name) const {
    const auto found = call_.attributes.find(name);
    if (found == call_.attributes.end()) return nullptr;
    if (const T* value = std::get_if<T>(&found->second)) return value;
    fail(ErrorCode::kInvalidModel, "attribute '{}' has the wrong type", name);
  }
  template <class T>
  [[nodiscard]] const T& required(std::string_view name) const {
    if (const T* value = find<T>(name)) return *value;
    fail(ErrorCode::kInvalidModel, "attribute '{}' is missing", name);
  }
  template <class T>
  [[nodiscard]] T get(std::string_view name, std::type_identity_t<T> fallback) const {
    if constexpr (std::is_same_v<T, float>) {  // Python's users write 1 for 1.0.
      const auto found = call_.attributes.find(name);
      const Index* whole =
          found == call_.attributes.end() ? nullptr : std::get_if<Index>(&found->second);
      if (whole != nullptr && call_.is_hand_built) return static_cast<float>(*whole);
    }
    const T* value = find<T>(name);
    return value != nullptr ? *value : std::move(fallback);
  }
  [[nodiscard]] bool flag(std::string_view name, bool fallback = false) const {
    return get<Index>(name, fallback ? 1 : 0) != 0;
  }
  // A list that was an attribute in early opsets and is an input in later ones.
  [[nodiscard]] std::optional<Shape> list(std::string_view name, int input) const;

  // Where a string attribute stands among `choices`, of which the first is its default.
  [[nodiscard]] int choice(std::string_view name,
                           std::initializer_list<std::string_view> choices) const;
  // The attribute "axis", counted from the front of the first input.
  [[nodiscard]] Index axis(Index fallback) const;

  // What a subgraph takes from outside.
  [[nodiscard]] Values captures(const ir::Subgraph& subgraph) const;

  Builder& b;

 private:
  const ir::OperatorCall& call_;
  Values inputs_;
  int outputs_;
  mutable std::optional<DType> float_type_;
};

inline constexpr int kOldestOpset = 7;
inline constexpr int kNewestOpset = 29;
inline constexpr int kAnyNumber = 1 << 30;

struct OpDef {
  std::string_view name;
  int max_inputs;
  // Checks the node, and emits primitives that compute it. Returns its outputs.
  Values (*lower)(OpContext&);
  std::string_view attributes{};  // Those of its newest form, with spaces between.
  std::string_view lacks{};       // For the manual: the forms that it refuses.
  int oldest_opset = kOldestOpset;
  bool takes_sequences = false;  // Or optional values. Any other row gets only tensors.
};

[[nodiscard]] constexpr OpDef on_sequences(OpDef row) noexcept {
  row.takes_sequences = true;
  return row;
}

// Stands in for a row, for a call that brings its own lowering.
struct Lowering final : ir::Operation {
  explicit Lowering(std::function<Values(OpContext&)> f) : lower(std::move(f)) {}

  std::function<Values(OpContext&)> lower;
};

// The type that an attribute names by ONNX's number.
[[nodiscard]] DType dtype_attribute(const OpContext& op, std::string_view name, DType fallback);

}  // namespace rondel::ops
