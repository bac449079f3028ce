// Reverse-mode differentiation of a lowered graph.
#pragma once

#include "ir/step_net.h"
#include "primitives/backward.h"

namespace rondel::passes {

struct GradientGraphs {
  // It has the graph's inputs. Its outputs are the graph's, then all that the other needs.
  ir::Graph forward;
  // From those, then a gradient for each of the graph's outputs, to the gradients asked for.
  ir::Graph backward;
};

// For the builder's graph, which it uses up, with respect to some of its inputs. With
// `checkpoints`, long step nets keep only some of their states, and the gradient computes the rest
// again. Throws Error, naming the node, if one on the way has no gradient.
[[nodiscard]] GradientGraphs differentiate(ops::Builder& b, const ir::Values& inputs,
                                           bool checkpoints);

// Marks the values that depend on those already marked, by ways that a gradient could take.
void mark_dependents(const ir::Graph& graph, std::vector<bool>& marks);

// Its parts.

// Appends the nodes that take gradients from the outputs of the builder's first `nodes` nodes to
// their inputs. `active` marks the values whose gradients are wanted, and all that depend on them.
void propagate_back(ops::Builder& b, std::size_t nodes, ops::Adjoints& adjoints,
                    const std::vector<bool>& active);

// The GradientRule of a step net: a step net that runs the other way.
void differentiate_net(ops::Backward& d, const ir::StepNet& net);

// Turns each long step net into a net of segments, about as many as each has steps.
void cut_into_segments(ops::Builder& b);

// Whether a node costs nothing, since its output lies in its first input.
[[nodiscard]] bool is_view(const ir::Graph& graph, const ir::Node& node);

// What the graph reads or returns, but has neither as an input, as a constant nor from a node.
[[nodiscard]] ir::Values free_values(const ir::Graph& graph);

}  // namespace rondel::passes
