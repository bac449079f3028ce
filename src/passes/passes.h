// Graph to graph. No pass changes what a graph computes, beyond rounding.
#pragma once

#include "ir/graph.h"
#include "primitives/primitive.h"

namespace rondel::passes {

// On an imported graph, once a session: everything that needs no shape.
void prepare(ir::Graph& imported, const ops::Target& target);

// On a lowered graph, once a plan.
void optimise(ir::Graph& lowered);
// All of that but fuse_epilogues(), which hides values that gradients need.
void optimise_loops(ir::Graph& lowered);

// The parts of prepare(). Each works on one graph, and leaves its subgraphs alone.

// Replaces the nodes whose inputs are all constants, such as the slicing that reorders a layer's
// gates. Plans then see the same weights, and so share one packed copy.
void fold_constants(ir::Graph& imported, const ops::Target& target,
                    bool (*is_spared)(const ir::Node*) = nullptr);
// Makes one integer product of a Conv, MatMul or Gemm whose operands are dequantised, and of a
// MatMulInteger with its scale and bias. It then folds the dequantisations that are left.
void fuse_quantised(ir::Graph& imported, const ops::Target& target);
[[nodiscard]] bool is_dequantisation(const ir::Node* node);
// A value that a Loop carries unchanged, as tf2onnx does weights, becomes one that it captures. One
// that it only concatenates to becomes a sequence, so that no pass copies it.
void simplify_loops(ir::Graph& imported);
// Moves a BatchNormalization into the weights of the convolution before it.
void fold_batch_norm(ir::Graph& imported);

// The parts of optimise(), likewise.

// Joins step nets of one length into one, with the work that stands between them, so that the
// executor can overlap them: the layers of a stack, or the two directions of a layer.
void merge_step_nets(ir::Graph& lowered);
// Moves biases and activations into the product or convolution before them.
void fuse_epilogues(ir::Graph& lowered);

// For graphs whose weights are inputs, where they are not folded and packed as constants are.

// At any depth, moves out of each step net the work that is the same in all its steps. With a
// target, that includes packing weights, after which the graph cannot be differentiated.
void hoist_invariants(ir::Graph& lowered, const ops::Target* packs_for = nullptr);

}  // namespace rondel::passes
