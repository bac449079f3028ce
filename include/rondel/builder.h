// Building a model, and its step nets, by hand. Builders are handles on one model under
// construction; use them from one thread at a time. Misuse throws Error at once, and shapes are
// checked by the first run.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rondel/model.h"

namespace rondel {

namespace model {
struct Draft;
}
class StepNetBuilder;

// A tensor in a graph or a step net. One from outside a step net may be used inside, whole.
struct Value {
  std::uint64_t scope = 0;  // 0 for an optional input that is left out.
  int index = 0;
};

// A buffer with a row for each step, after the `history` rows that hold its initial value.
struct State {
  std::uint64_t scope = 0;
  int index = 0;
};

struct NodeOptions {
  Attributes attributes{};
  // For messages, pictures and Model::annotate(). It is also the name of the first output.
  std::string name{};
  Annotation annotation{};
};

struct StepNetOptions {
  bool backward = false;        // Runs from timestep T - 1 down to 0.
  int max_steps_in_flight = 0;  // 0 leaves it to the planner.
  std::string name{};
};

// What a whole graph and a step net have in common.
class NetBuilder {
 public:
  Value constant(Tensor tensor);
  // An ONNX operator in its newest form, other than If and Scan, or a custom one.
  Value op(const std::string& type, const std::vector<Value>& inputs,
           const NodeOptions& options = {});
  std::vector<Value> op_with_outputs(const std::string& type, const std::vector<Value>& inputs,
                                     int outputs, const NodeOptions& options = {});
  [[nodiscard]] StepNetBuilder step_net(const StepNetOptions& options = {});

 protected:
  NetBuilder(std::shared_ptr<model::Draft> draft, int scope)
      : draft_(std::move(draft)), scope_(scope) {}

  std::shared_ptr<model::Draft> draft_;
  int scope_;
};

// Its operators run once for each timestep. T is the length of its sequences, of which it needs
// one.
class StepNetBuilder : public NetBuilder {
 public:
  // At timestep t, row t of a tensor from outside.
  Value sequence(Value outer);
  // Row t + offset, or with a window that many rows from there, as [window, ...]. The tensor may be
  // longer than T, and the view must end inside it.
  Value link(Value outer, int offset, std::optional<int> window = {});

  // `initial` is one row or, with a history, that many rows as [history, ...].
  State state(Value initial, std::optional<int> history = {});
  // At the p-th step, row p + offset of the state, or a window from there. Row p + history is this
  // step's own, which can be linked once update() has given it. So offset 0 is the previous value
  // of a state without history.
  Value link(State state, int offset = 0, std::optional<int> window = {});
  void update(State state, Value row);

  // An int64 scalar.
  Value timestep();

  // For use outside: every step's value as [T, ...], by timestep.
  Value collect(Value inner);
  // For use outside: the state after the last step, shaped like its initial value.
  Value final_value(State state);

 private:
  friend class NetBuilder;
  using NetBuilder::NetBuilder;
};

class GraphBuilder : public NetBuilder {
 public:
  GraphBuilder();

  Value input(const TensorInfo& declared);
  void output(const std::string& name, Value value, DType dtype = DType::kFloat32);

  // Throws Error for a state that is never updated, a step net with no sequence, or a cycle.
  [[nodiscard]] Model build() const;
};

}  // namespace rondel
