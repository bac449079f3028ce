#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "rondel/options.h"

namespace rondel::cli {

inline void add_device_options(CLI::App& command, SessionOptions& options) {
  CudaOptions& cuda = options.cuda;
  command.add_option("--device", options.device, "cpu (the default), cuda, cuda:N or cuda:sim");
  command.add_option("--cuda-streams", cuda.streams, "The most streams to use")
      ->capture_default_str();
  command
      .add_option_function<std::string>(
          "--cuda-assignment",
          [&](const std::string& name) { cuda.assignment = stream_assignment_from_name(name); },
          "What the streams go by (default: layer)")
      ->check(CLI::IsMember({"layer", "timestep"}));
  command.add_flag("--cuda-tf32", cuda.tf32, "Let cuBLAS round its factors to TF32");
  command.add_option("--cuda-block-steps", cuda.block_steps,
                     "Timesteps in a task (default: the planner's choice)");
}

}  // namespace rondel::cli
