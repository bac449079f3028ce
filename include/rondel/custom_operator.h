// Operators of your own, in C++. Register them in SessionOptions::operators.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "rondel/tensor.h"
#include "rondel/tensor_info.h"

namespace rondel {

using AttributeValue = std::variant<std::int64_t, float, std::string, std::vector<std::int64_t>,
                                    std::vector<float>, std::vector<std::string>, Tensor>;
using Attributes = std::map<std::string, AttributeValue, std::less<>>;

// One step's tensors, which are dense and never overlap an output. It is a small handle, valid
// until the operator returns or, if it is asynchronous, completes.
class Operands {
 public:
  struct Place {
    std::byte* data = nullptr;
    std::int64_t step_bytes = 0;
  };

  Operands(std::span<const TensorType> input_types, const Place* inputs,
           std::span<const TensorType> output_types, const Place* outputs,
           std::int64_t step) noexcept
      : input_types_(input_types),
        output_types_(output_types),
        inputs_(inputs),
        outputs_(outputs),
        step_(step) {}

  // Both throw Error unless there is such an operand and T is its element type.
  template <class T>
  [[nodiscard]] std::span<const T> input(std::size_t index) const {
    return typed<const T>(locate(input_types_, inputs_, index, dtype_of<T>()));
  }
  template <class T>
  [[nodiscard]] std::span<T> output(std::size_t index) const {
    return typed<T>(locate(output_types_, outputs_, index, dtype_of<T>()));
  }

  // The same, whatever the type, as tensors that borrow the elements. These allocate.
  [[nodiscard]] std::vector<Tensor> inputs() const;
  [[nodiscard]] std::vector<Tensor> outputs() const;

 private:
  template <class T>
  static std::span<T> typed(std::span<std::byte> bytes) noexcept {
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  [[nodiscard]] std::span<std::byte> locate(std::span<const TensorType> types, const Place* places,
                                            std::size_t index, DType dtype) const;
  [[nodiscard]] std::vector<Tensor> borrow(std::span<const TensorType> types,
                                           const Place* places) const;

  std::span<const TensorType> input_types_;
  std::span<const TensorType> output_types_;
  const Place* inputs_;
  const Place* outputs_;
  std::int64_t step_;
};

// Ends an asynchronous step: with null for success, or with the exception that fails the run. Call
// it from any thread, such as an Asio handler's. Only the first call counts, and dropping every
// copy uncalled fails the run rather than hanging it.
using Completion = std::function<void(std::exception_ptr)>;

// An operator made ready for one set of shapes. Give either `run` or `start`. They are called from
// many threads at once, for different steps and runs, so keep state in the step net, not here. What
// they throw fails that run.
struct CustomKernel {
  std::vector<TensorType> outputs{};
  std::function<void(const Operands&)> run{};
  // Begins a step and returns at once. No thread is held until it completes.
  std::function<void(const Operands&, Completion)> start{};
  double cost_ns = 1000;  // Roughly what a step takes, for the planner.
  // One step backwards, or empty if there is no gradient. Its inputs are the step's inputs, then
  // its outputs, then a gradient for each output. Its outputs, which start as zeros, are a gradient
  // for each input. A gradient has the type of its tensor, and is ignored unless that is a float.
  std::function<void(const Operands&)> gradient{};
};

struct OperatorSite {
  Attributes attributes;
  std::vector<TensorType> inputs;
  std::vector<std::optional<Tensor>> constants;  // For each input, its value if that is fixed.
  std::size_t output_count = 0;                  // The kernel gives a type for each.
};

// Called when a plan is made, from any thread. It may throw to refuse the shapes.
using OperatorFactory = std::function<CustomKernel(const OperatorSite&)>;

}  // namespace rondel
