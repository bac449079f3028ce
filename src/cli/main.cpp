// The rondel command. It exits 0 on success, 1 if the work fails, and 2 for bad usage.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <exception>

#include "device_options.h"
#include "inspect_command.h"
#include "rondel/session.h"
#include "run_command.h"

namespace {

void add_session_options(CLI::App& command, rondel::SessionOptions& options) {
  command.add_option("--threads", options.threads, "The most threads to use (default: all)");
  command
      .add_option_function<std::string>(
          "--strategy",
          [&](const std::string& name) { options.strategy = rondel::strategy_from_name(name); },
          "Default: auto")
      ->check(CLI::IsMember({"auto", "serial", "wavefront", "sharded"}));
  command
      .add_option_function<std::string>(
          "--partition",
          [&](const std::string& name) { options.partition = rondel::partition_from_name(name); },
          "Default: chains")
      ->check(CLI::IsMember({"chains", "groups", "single"}));
  rondel::cli::add_device_options(command, options);
}

void add_inspect(CLI::App& app, rondel::cli::InspectCommand& command) {
  CLI::App* inspect = app.add_subcommand("inspect", "Show a model, and the plan that runs it");
  inspect->add_option("MODEL", command.model, "An ONNX file")->required();
  inspect->add_option("--dot", command.dot_file, "Draw the plan, for Graphviz")->type_name("FILE");
  inspect->add_option("--inputs", command.inputs_file, "Plan for these inputs")
      ->type_name("FILE.npz");
  inspect->add_option("--steps", command.steps, "Or for made-up ones of this length (default: 256)")
      ->check(CLI::NonNegativeNumber);
  add_session_options(*inspect, command.options);
  inspect->callback([&command] { command.execute(); });
}

void add_run(CLI::App& app, rondel::cli::RunCommand& command) {
  CLI::App* run = app.add_subcommand("run", "Run a model once and print its outputs");
  run->add_option("MODEL", command.model, "An ONNX file")->required();
  run->add_option("--inputs", command.inputs_file, "Inputs by name")->type_name("FILE.npz");
  run->add_option("--input", command.named_inputs, "One input, from a .npy or .npz file")
      ->type_name("NAME=FILE")
      ->allow_extra_args(false);
  run->add_option("--output", command.output_file, "Save the outputs by name")
      ->type_name("FILE.npz");
  add_session_options(*run, command.options);
  run->callback([&command] { command.execute(); });
}

int run_app(int argc, char** argv) {
  CLI::App app("Runs recurrent ONNX models, with their layers overlapped across timesteps.",
               "rondel");
  app.set_version_flag("--version", std::string(rondel::version()));
  app.require_subcommand(1);
  rondel::cli::RunCommand run;
  add_run(app, run);
  rondel::cli::InspectCommand inspect;
  add_inspect(app, inspect);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (std::fflush(stdout) != 0)
    throw rondel::Error(rondel::ErrorCode::kIo, "cannot write to standard output");
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run_app(argc, argv);
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "rondel: %s\n", error.what());
    return 1;
  }
}
