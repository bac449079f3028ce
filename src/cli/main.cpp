// The rondel command. It exits 0 on success, 1 if the work fails, and 2 for bad usage.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <exception>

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
}

void add_inspect(CLI::App& app, rondel::cli::InspectCommand& command) {
  CLI::App* inspect = app.add_subcommand("inspect", "Show a model, and the plan that runs it");
  inspect->add_option("MODEL", command.model, "An ONNX file")->required();
  inspect->add_option("--dot", command.dot_file, "Draw the plan, for Graphviz")->type_name("FILE");
  inspect->add_option("--inputs", command.inputs_file, "Plan for these inputs")
      ->type_name("FILE.npz");
  inspect->add_option("--steps", command.steps, "Or for made-up ones of this length (default: 256)")
      ->check(CLI::NonNegativeNumber);
  inspect->add_option("--device", command.options.device, "cpu");
  add_session_options(*inspect, command.options);
  inspect->callback([&command] { command.execute(); });
}

void add_run(CLI::App& app, rondel::cli::RunCommand& command) {
  CLI::App* run = app.add_subcommand("run", "Run a model and print its outputs");
  run->add_option("MODEL", command.model, "An ONNX file")->required();
  run->add_option("--inputs", command.inputs_file, "Inputs by name")->type_name("FILE.npz");
  run->add_option("--input", command.named_inputs,
                  "One input: .npy, .npz, WAV, FLAC, CSV or a number")
      ->type_name("NAME=FILE")
      ->allow_extra_args(false);
  run->add_option("--output", command.output_file, "Save the outputs, as .npz or .csv")
      ->type_name("FILE");
  run->add_option("--time-axis", command.time_axis, "The input's axis that a signal runs along");
  run->add_option("--decimal", command.csv.decimal_mark, "A CSV file's decimal mark")
      ->check(CLI::IsMember({".", ","}));
  const CLI::Range rows(0, 1 << 28);
  const CLI::Range some_rows(1, 1 << 28);
  run->add_option("--skip-lines", command.csv.skip_lines, "The lines above a CSV file's numbers")
      ->check(rows);
  CLI::Option* stream = run->add_flag("--stream", command.stream, "Cut the signal into frames");
  run->add_option("--frame", command.framing.size, "The samples in a frame, apart from its context")
      ->check(some_rows)
      ->needs(stream);
  run->add_option("--hop", command.framing.hop, "From one frame to the next (default: its size)")
      ->check(some_rows)
      ->needs(stream);
  run->add_option("--context", command.framing.context, "Earlier samples in front of each frame")
      ->check(rows)
      ->needs(stream);
  run->add_option("--state", command.states, "A state and what feeds it, or none (default: infer)")
      ->type_name("INPUT=OUTPUT")
      ->allow_extra_args(false)
      ->needs(stream);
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
