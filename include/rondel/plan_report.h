// What a session does for one set of inputs, from Session::explain().
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rondel/annotation.h"
#include "rondel/cuda.h"

namespace rondel {

struct EdgeReport {
  int to = 0;
  bool recurrent = false;  // It leads to the next step; between chains, to the next block.
};

// An operator's descriptor. One node of the model may have become several operators, or none.
struct OperatorReport {
  std::string name;
  Annotation annotation;  // The user's, or else with the scheme and count that the planner chose.
  std::vector<EdgeReport> dependents;
  int dynamic_inputs = 0;
  int recurrent_inputs = 0;
  bool frontier = false;
  bool is_link = false;
  bool reads_timestep = false;
  bool is_async = false;
  std::vector<int> nets;  // The step net or the branches that it runs, among the plan's nets.
};

struct ChainReport {
  std::vector<int> operators;
  std::vector<EdgeReport> dependents;
};

struct NetReport {
  std::int64_t steps = 0;
  bool backward = false;
  int block_steps = 0;
  int blocks_in_flight = 0;
  std::string strategy;          // Which was chosen, and why.
  std::int64_t arena_bytes = 0;  // Working memory, with that of the nets inside it.
  std::vector<OperatorReport> operators;
  std::vector<ChainReport> chains;
  int task_threads = 1;    // The threads that take tasks,
  int kernel_threads = 1;  // and those that each task may divide its kernels among.
};

struct PlanReport {
  std::vector<NetReport> nets;  // The first is the whole model, as a net of one step.
  std::vector<DevicePartReport> device_parts{};
  // A line for each free length that a node has read as a plain number. Each value of such a length
  // needs a plan of its own.
  std::vector<std::string> pinned_lengths{};

  // For Graphviz. The same plan always gives the same text.
  [[nodiscard]] std::string to_dot() const;
};

}  // namespace rondel
