// A step net as kernels and the buffers between them.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "ir/step_net.h"
#include "primitives/primitive.h"
#include "sched/net_spec.h"

namespace rondel::runtime {

struct Buffer {
  enum class Kind : std::uint8_t {
    kTemporary,
    kState,   // A ring, in which each step's row follows the one before.
    kInput,   // The caller's, as is an output.
    kOutput,  // A sequence. A final state is copied out of its ring instead.
    kConstant,
  };

  Kind kind = Kind::kTemporary;
  Index row_bytes = 0;  // What one step has of it.
  int port = 0;         // Which of the net's inputs or outputs it is.
  ir::Flow flow = ir::Flow::kInvariant;
  const std::byte* constant = nullptr;
  int history = 1;                  // For a state: how many earlier rows a step sees.
  ir::ValueId value = ir::kAbsent;  // One of the body that has the size of a row.
};

// Reshapes and contiguous slices are places in another value's buffer, and cost nothing.
struct Place {
  int buffer = 0;
  Index offset_bytes = 0;
  bool previous_step = false;  // A state's history, rather than this step's row.
};

class Program;

struct FlatOp {
  std::string label;
  ops::Kernel kernel;
  std::vector<Place> inputs{};
  std::vector<Place> outputs{};
  std::shared_ptr<const Annotation> annotation{};
  std::vector<std::shared_ptr<const Program>> nets{};  // Those that its kernel runs.
  // The lengths that the kernel depends on. For others, it is made again from its node, or from
  // the value that it copies. One with neither was fused from several.
  SymbolSet symbols = 0;
  const ir::Node* node = nullptr;
  ir::ValueId copied = ir::kAbsent;
};

struct StateLink {
  int buffer = 0;
  int input = 0;  // The ports of its initial and final values.
  int output = 0;
};

struct FlatNet {
  std::vector<Buffer> buffers;
  std::vector<StateLink> links;
  std::vector<FlatOp> ops;

  // For the scheduler, whose operators are the links and then the ops.
  [[nodiscard]] sched::NetSpec spec() const;
};

// Leaves the places empty.
using CompileNode = std::function<FlatOp(const ir::Graph&, const ir::Node&)>;

// The result points into the net. Without a binding, it has the lengths that were lowered.
[[nodiscard]] FlatNet flatten(const ir::StepNet& net, const CompileNode& compile,
                              const Binding* binding = nullptr);

// A size that would overflow is given as one that is over every limit.
[[nodiscard]] Index bound_bytes(const ir::Value& value, const Binding& binding);

}  // namespace rondel::runtime
