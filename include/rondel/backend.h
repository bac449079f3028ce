#pragma once

#include "rondel/custom_operator.h"
#include "rondel/model.h"

namespace rondel {

// An accelerator, or any other way to run part of a model. Register it in SessionOptions::backends.
// It gets the nodes that are annotated with its name and, if the session's device is that name, all
// that it supports and that are not annotated otherwise. Both calls may come from any thread.
class Backend {
 public:
  virtual ~Backend() = default;

  // Asked about the outermost graph's nodes, after constants are folded.
  [[nodiscard]] virtual bool supports(const NodeInfo& node) const = 0;

  // Turns one of the largest supported parts into one operator, once for each set of shapes. The
  // part holds its own weights, and its inputs have their actual types. So have its outputs, if
  // rondel has all its operators, and the kernel's `outputs` may then be left empty. If
  // not, they are declared as float32 of any shape.
  [[nodiscard]] virtual CustomKernel convert(const Model& part) const = 0;

  // Whether a part's outputs include those that nothing reads, such as an LSTM's final states.
  [[nodiscard]] virtual bool gives_unused_outputs() const { return true; }
};

}  // namespace rondel
