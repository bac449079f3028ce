#pragma once

#include <map>
#include <vector>

#include "cuda/instruction.h"
#include "cuda/resident_weights.h"
#include "ir/step_net.h"
#include "rondel/cuda.h"

namespace rondel::cuda {

// What compiling a part draws on.
struct Setting {
  const CudaOptions& options;
  Thresholds thresholds;
  Index lanes;
  ResidentWeights& weights;
  std::vector<Memory>& held;  // Gets every constant that the code points to.
};

// A net's buffers, and the instructions for each of its operators. The net must outlive it.
class NetCode {
 public:
  NetCode(const ir::StepNet& net, const Setting& setting);

  [[nodiscard]] const runtime::FlatNet& flat() const noexcept { return flat_; }
  // Null for a copy that the flattening added.
  [[nodiscard]] const ir::Node* node(int op) const noexcept {
    return op < std::ssize(nodes_) ? nodes_[op] : nullptr;
  }

  // For an operator that takes this many steps at once. It may add a temporary buffer.
  [[nodiscard]] std::vector<Instruction> instructions(int op, Index steps_at_once);

  // A constant gets its address, and anything else keeps its place.
  void bind(Use& use, const runtime::Place& place) const;

  // Of a step's row of an input, an output or a state.
  [[nodiscard]] const TensorType& row_type(int buffer) const;

 private:
  [[nodiscard]] bool suits_library(const Instruction& instruction, Index rows,
                                   Index steps_at_once) const noexcept;
  [[nodiscard]] std::vector<Instruction> cell_by_library(Instruction cell);

  const ir::Graph& body_;
  const Setting& setting_;
  std::vector<const ir::Node*> nodes_;
  runtime::FlatNet flat_;
  std::map<const std::byte*, const Tensor*> constants_;  // The longest that starts there.
};

}  // namespace rondel::cuda
