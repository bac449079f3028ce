#pragma once

#include <CLI/CLI.hpp>

#include "rondel/limits.h"

namespace rondel::cli {

// A flag for each field, with its name.
inline void add_limit_flags(CLI::App& command, Limits& limits) {
  const auto add = [&](const char* name, std::int64_t& field, const char* meaning) {
    return command.add_option(name, field, meaning)->capture_default_str()->group("Limits");
  };
  add("--max-nesting", limits.max_nesting, "Depth of subgraphs and function calls");
  add("--max-nodes", limits.max_nodes, "Nodes in the model, and in a plan");
  add("--max-rank", limits.max_rank, "Dimensions of a tensor");
  add("--max-tensor-bytes", limits.max_tensor_bytes, "One tensor")
      ->transform(CLI::AsSizeValue(true));
  add("--max-memory-bytes", limits.max_memory_bytes, "The weights, and a run (0: the machine's)")
      ->transform(CLI::AsSizeValue(true));
  add("--max-loop-passes", limits.max_loop_passes, "Passes of a Loop");
}

}  // namespace rondel::cli
