// A small LSTM or GRU that a file spells out as a Scan runs on the built-in cell's kernel, since
// calling a kernel for each of its operators would take several times as long as their arithmetic.
#pragma once

#include <optional>
#include <vector>

#include "ir/operator_call.h"
#include "primitives/loop.h"

namespace rondel::ops {

// `inputs` are the states and then the sequences, with time first. Returns the final states and a
// sequence for each of `output_flows`, or nothing if the body is not such a cell.
[[nodiscard]] std::optional<Values> lower_scanned_cell(Builder& b, const ir::Graph& body,
                                                       const std::vector<Port>& inputs,
                                                       const Values& captures,
                                                       const std::vector<Flow>& output_flows);

}  // namespace rondel::ops
