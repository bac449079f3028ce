// The rondel command. It exits 0 on success, 1 if the work fails, and 2 for bad usage.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <exception>
#include <random>

#include "bench_command.h"
#include "calibrate_command.h"
#include "device_options.h"
#include "inspect_command.h"
#include "limit_flags.h"
#include "rondel/session.h"
#include "run_command.h"
#include "sample_rate.h"
#include "serve_command.h"
#include "stress_command.h"

namespace {

const CLI::IsMember kStrategyNames({"auto", "serial", "wavefront", "sharded"});
const CLI::IsMember kPartitionNames({"chains", "groups", "single"});
const CLI::IsMember kPrecisionNames({"fp32", "f16", "bf16", "int8"});

// Unlike CLI::Range, it refuses NaN.
std::function<std::string(const std::string&)> seconds_within(double least, double most) {
  return [=](const std::string& text) {
    const double seconds = std::strtod(text.c_str(), nullptr);
    return seconds >= least && seconds <= most ? "" : fmt::format("expected {} to {}", least, most);
  };
}

// Those that `bench` does not sweep.
void add_model_options(CLI::App& command, rondel::SessionOptions& options) {
  command.add_option("--precision", options.precision, "Of the weights (default: fp32)")
      ->check(kPrecisionNames);
  rondel::cli::add_limit_flags(command, options.limits);
  rondel::cli::add_device_options(command, options);
}

void add_session_options(CLI::App& command, rondel::SessionOptions& options) {
  add_model_options(command, options);
  command.add_option("--seed", options.seed, "For a model that draws random numbers");
  command.add_option("--threads", options.threads, "The most threads to use (default: all)");
  command
      .add_option_function<std::string>(
          "--strategy",
          [&](const std::string& name) { options.strategy = rondel::strategy_from_name(name); },
          "Default: auto")
      ->check(kStrategyNames);
  command
      .add_option_function<std::string>(
          "--partition",
          [&](const std::string& name) { options.partition = rondel::partition_from_name(name); },
          "Default: chains")
      ->check(kPartitionNames);
}

void add_bench(CLI::App& app, rondel::cli::BenchCommand& command) {
  CLI::App* bench = app.add_subcommand("bench", "Time a model, and show where its time goes");
  const auto add_list = [&](const char* flag, auto& list, const char* help) {
    return bench->add_option(flag, list, help)
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("LIST");
  };
  bench->add_option("MODEL", command.model, "An ONNX file")->required();
  CLI::Option* inputs = bench->add_option("--inputs", command.inputs_file, "Time these inputs")
                            ->type_name("FILE.npz");
  const CLI::Range extent(std::int64_t{1}, std::int64_t{1} << 31);
  add_list("--steps", command.steps, "Or made-up ones of these lengths (default: 256)")
      ->check(extent)
      ->excludes(inputs);
  add_list("--batch", command.batches, "And of these batch sizes (default: 1)")
      ->check(extent)
      ->excludes(inputs);
  add_list("--threads", command.threads, "Default: 1, 2, 4 and so on, up to all the cores")
      ->check(CLI::Range(1, 64));
  add_list("--strategy", command.strategies, "Default: serial,auto")->check(kStrategyNames);
  add_list("--partition", command.partitions, "Default: chains")->check(kPartitionNames);
  add_list("--simulate", command.simulated_cores, "Also simulate the schedule on this many cores")
      ->check(CLI::Range(1, 64));
  add_model_options(*bench, command.options);
  bench->add_option("--seconds", command.seconds, "For each row (default: 0.3)")
      ->check(seconds_within(0, 60));
  bench->add_option("--trace", command.trace_file, "Save the tasks, for Perfetto")
      ->type_name("FILE.json");
  bench->add_option("--plot", command.plot_file, "Draw the wavefront and the scaling curve")
      ->type_name("FILE.svg");
  bench->add_flag("--json", command.json, "Print JSON in place of the tables");
  bench->callback([&command] { command.execute(); });
}

void add_calibrate(CLI::App& app, rondel::cli::CalibrateCommand& command) {
  CLI::App* calibrate =
      app.add_subcommand("calibrate", "Narrow a model's weights as far as an error allows");
  calibrate->add_option("MODEL", command.model, "An ONNX file")->required();
  calibrate->add_option("--inputs", command.inputs_files, "Typical inputs, a sample a file")
      ->type_name("FILE.npz")
      ->required();
  calibrate
      ->add_option("--max-error", command.max_error,
                   "As a share of each output's largest value, or of 1")
      ->required();
  calibrate->add_option("--output", command.output_file, "Save the model, with its precisions")
      ->type_name("FILE.onnx")
      ->required();
  calibrate->add_option("--threads", command.options.threads,
                        "The most threads to use (default: all)");
  rondel::cli::add_limit_flags(*calibrate, command.options.limits);
  calibrate->callback([&command] { command.execute(); });
}

void add_inspect(CLI::App& app, rondel::cli::InspectCommand& command) {
  CLI::App* inspect = app.add_subcommand("inspect", "Describe a model, and on request its plan");
  inspect->add_option("MODEL", command.model, "An ONNX file")->required();
  inspect->add_flag("--plan", command.shows_plan,
                    "Show the plan too, as the flags that shape it do");
  inspect->add_option("--dot", command.dot_file, "Draw the plan, for Graphviz")->type_name("FILE");
  inspect->add_option("--inputs", command.inputs_file, "Plan for these inputs")
      ->type_name("FILE.npz");
  inspect->add_option("--steps", command.steps, "Or for made-up ones of this length (default: 256)")
      ->check(CLI::NonNegativeNumber);
  add_session_options(*inspect, command.options);
  inspect->callback([&command, inspect] {
    for (const CLI::Option* flag : inspect->get_options()) {
      const bool is_a_limit = flag->get_name().starts_with("--max-");
      command.shows_plan |= flag->count() > 0 && flag->nonpositional() && !is_a_limit;
    }
    command.execute();
  });
}

void add_run(CLI::App& app, rondel::cli::RunCommand& command) {
  CLI::App* run = app.add_subcommand("run", "Run a model and print its outputs");
  run->add_option("MODEL", command.model, "An ONNX file")->required();
  rondel::cli::InputFlags& inputs = command.inputs;
  run->add_option("--inputs", inputs.archive, "Inputs by name")->type_name("FILE.npz");
  run->add_option("--input", inputs.named,
                  "One input: .npy, .npz, a recording, a table or a number")
      ->type_name("NAME=FILE")
      ->allow_extra_args(false);
  run->add_option("--output", command.output_file,
                  "Save the outputs: .npz, .npy, .csv, .json, .wav or .flac")
      ->type_name("FILE");
  run->add_option("--select", command.selected_outputs, "Keep only these outputs")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("NAME,NAME...");
  run->add_option("--rate", inputs.rate, "The sample rate that the model was made for")
      ->type_name("HZ")
      ->check(CLI::Range(1, rondel::cli::kMaxSampleRate));
  run->add_option("--columns", inputs.columns, "The columns of a table to take, in this order")
      ->allow_extra_args(false)
      ->type_name("[INPUT=]NAME,NAME...");
  run->add_option("--time-axis", command.time_axis, "The input's axis that a signal runs along");
  run->add_option("--decimal", inputs.csv.decimal_mark, "A table's decimal mark")
      ->check(CLI::IsMember({".", ","}));
  const CLI::Range rows(0, 1 << 28);
  const CLI::Range some_rows(1, 1 << 28);
  run->add_option("--skip-lines", inputs.csv.skip_lines, "The lines above a table's numbers")
      ->check(rows);
  CLI::Option* stream = run->add_flag("--stream", command.stream,
                                      "Push the signal piece by piece, keeping the state");
  run->add_option("--frame", command.framing.size,
                  "The rows in a frame or window, apart from its context")
      ->check(some_rows);
  run->add_option("--hop", command.framing.hop, "From one frame to the next (default: its size)")
      ->check(some_rows);
  run->add_option("--context", command.framing.context, "Earlier rows in front of each frame")
      ->check(rows);
  run->add_option("--state", command.states, "A state and what feeds it, or none (default: infer)")
      ->type_name("INPUT=OUTPUT")
      ->allow_extra_args(false)
      ->needs(stream);
  add_session_options(*run, command.options);
  run->callback([&command] { command.execute(); });
}

void add_stress(CLI::App& app, rondel::cli::StressCommand& command) {
  CLI::App* stress = app.add_subcommand("stress", "Try to make the runtime fail on this machine");
  rondel::stress::Options& suite = command.suite;
  stress->add_option("--seconds", suite.seconds, "How long to run (default: 60)")
      ->check(seconds_within(0, 1e7));
  suite.seed = std::random_device()();
  stress->add_option("--seed", suite.seed, "Picks the cases (default: a new one)")
      ->check(CLI::NonNegativeNumber);
  CLI::Option* scenario = stress->add_option("--scenario", suite.scenarios, "Only these")
                              ->delimiter(',')
                              ->type_name("LIST")
                              ->check(CLI::IsMember(rondel::stress::scenario_names()));
  stress
      ->add_option_function<std::int64_t>(
          "--case", [&](std::int64_t number) { suite.only_case = number; },
          "Only this case, again and again")
      ->check(CLI::NonNegativeNumber)
      ->needs(scenario);
  stress
      ->add_option("--hang-seconds", suite.hang_seconds,
                   "This long with no progress is a hang (default: 20)")
      ->check(seconds_within(0.1, 1e7));
  stress->add_option("--json", command.json_file, "Save the results")->type_name("FILE");
  stress->add_option("--junit", command.junit_file, "Save them as JUnit XML")->type_name("FILE");
  const std::size_t suite_flags = stress->get_options().size();
  CLI::Option* model = stress->add_option("--model", command.model, "Also stress this ONNX file")
                           ->type_name("MODEL");
  stress->add_option("--inputs", command.inputs_file, "Its inputs (default: made up)")
      ->type_name("FILE.npz")
      ->needs(model);
  stress->add_option("--precision", command.options.precision, "Of its weights (default: fp32)")
      ->check(kPrecisionNames)
      ->needs(model);
  rondel::cli::add_limit_flags(*stress, command.options.limits);
  stress->callback([&command, stress, suite_flags] {
    const std::vector<CLI::Option*> flags = stress->get_options();
    for (const CLI::Option* flag : std::span(flags).subspan(suite_flags)) {
      for (const std::string& value : flag->results())
        command.model_flags += " " + rondel::cli::shell_word(flag->get_name() + "=" + value);
    }
    command.execute();
  });
}

int run_app(int argc, char** argv) {
  if (argc > 1 && std::string_view(argv[1]) == "serve") rondel::cli::become_server(argv + 1);
  CLI::App app("Runs recurrent ONNX models, with their layers overlapped across timesteps.",
               "rondel");
  app.set_version_flag("--version", std::string(rondel::version()));
  app.require_subcommand(1);
  rondel::cli::RunCommand run;
  add_run(app, run);
  rondel::cli::InspectCommand inspect;
  add_inspect(app, inspect);
  rondel::cli::BenchCommand bench;
  add_bench(app, bench);
  rondel::cli::CalibrateCommand calibrate;
  add_calibrate(app, calibrate);
  rondel::cli::StressCommand stress;
  add_stress(app, stress);
  app.add_subcommand("serve", "Serve models over the Open Inference protocol");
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
