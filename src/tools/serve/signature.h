#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "protocol/messages.h"
#include "rondel/session.h"
#include "tools/serve/model_config.h"

namespace rondel::serve {

// An input or an output as clients see it. In a shape, -1 stands for a free extent.
struct TensorDescription {
  std::string name;
  DType dtype;
  Shape shape;                     // With the leading axis that max_batch_size adds.
  std::optional<Shape> reshape{};  // The model's own shape, where that differs.
  bool is_configured = false;      // config.pbtxt lists it, so requests are held to its shape.
  bool is_optional = false;

  [[nodiscard]] bool is_scalar() const noexcept { return reshape && reshape->empty(); }
};

// What clients send to one version of a model and get from it, and how that becomes the model's own
// inputs and outputs. It is immutable. A request that does not fit makes a call throw Refusal.
class Signature {
 public:
  // Throws Error if the configuration does not fit the model.
  Signature(const Session& session, const ModelConfig& config, const StatePairs& states,
            const TimeAxes& time_axes);

  // Without states and control inputs, except for a state that is configured as an output too.
  [[nodiscard]] const std::vector<TensorDescription>& inputs() const noexcept { return inputs_; }
  [[nodiscard]] const std::vector<TensorDescription>& outputs() const noexcept { return outputs_; }
  [[nodiscard]] const TensorDescription* input_named(std::string_view name) const noexcept;
  [[nodiscard]] std::int64_t max_batch_size() const noexcept { return max_batch_size_; }

  // Makes bare bytes the one input that the request lacks. `shape` overrides the declared one.
  void add_raw_input(protocol::InferRequest& request, std::string_view bytes,
                     const std::optional<Shape>& shape = {}) const;
  // Checks the outputs that the request names, or names all.
  void choose_outputs(protocol::InferRequest& request, bool with_states) const;
  // The extent of the request's batch axis, or 1 if there is none.
  [[nodiscard]] std::int64_t rows_of(const protocol::InferRequest& request) const;
  // Takes the request's inputs, reshapes them, and adds the control inputs.
  [[nodiscard]] NamedTensors take_feeds(protocol::InferRequest& request) const;
  void reshape_outputs(NamedTensors& outputs) const;

 private:
  struct Control {
    std::string name;
    triton::Control::Kind kind;
    DType dtype;
    Shape shape;
    std::vector<Tensor> false_and_true{};
  };

  void add_control(const triton::ControlInput& input, const Session& session);
  [[nodiscard]] static Tensor value_of(const Control& control,
                                       const protocol::InferRequest& request);

  std::int64_t max_batch_size_;
  TimeAxes time_axes_;
  std::vector<TensorDescription> inputs_;
  std::vector<TensorDescription> outputs_;
  std::vector<TensorDescription> outputs_with_states_;
  std::vector<Control> controls_;
};

// True if the configuration lists the name as an input or as a control input.
[[nodiscard]] bool is_configured_input(const ModelConfig& config, std::string_view name);

}  // namespace rondel::serve
