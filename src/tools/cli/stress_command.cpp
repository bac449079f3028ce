#include "stress_command.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "array_files.h"
#include "sample_feeds.h"
#include "stress_report.h"
#include "text_files.h"

namespace rondel::cli {
namespace {

stress::UserModel load_user_model(const StressCommand& command) {
  stress::UserModel own{Model::load(command.model, command.options.limits), {}, command.options};
  const Session session(own.model, own.options);
  if (!command.inputs_file.empty()) {
    (void)session.run(own.feeds.emplace_back(read_npz(command.inputs_file)));
    return own;
  }
  std::string refusal;
  for (const auto& [steps, batch] : {std::pair(1, 1), {7, 3}, {64, 1}, {256, 2}, {576, 1}}) {
    try {
      NamedTensors feeds = sample_inputs(own.model, session, steps, batch).feeds;
      (void)session.run(feeds);
      own.feeds.push_back(std::move(feeds));
    } catch (const Error& error) {
      refusal = error.what();
    }
  }
  if (own.feeds.empty())
    throw Error(ErrorCode::kInvalidInput,
                "the model takes no made-up inputs, so try --inputs: " + refusal);
  return own;
}

std::string replay_of(const StressCommand& command, const stress::Fault& fault) {
  std::string text = fmt::format("rondel stress --seed {}", command.suite.seed);
  if (!fault.scenario.empty()) {
    text += fmt::format(" --scenario {} --case {}", fault.scenario, fault.case_number);
    return fault.scenario == "model" ? text + command.model_flags : text;
  }
  text += fmt::format(" --seconds {}", command.suite.seconds);
  if (!command.suite.scenarios.empty())
    text += fmt::format(" --scenario {}", fmt::join(command.suite.scenarios, ","));
  return text + command.model_flags;
}

}  // namespace

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("-_./:=,").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
  return word + "'";
}

void StressCommand::execute() const {
  if (model.empty() && std::ranges::count(suite.scenarios, "model") > 0)
    throw Error(ErrorCode::kInvalidArgument, "the scenario \"model\" needs --model");
  for (const std::string& file : {json_file, junit_file}) {
    refuse_overwriting(file, {model, inputs_file});
    if (!file.empty()) write_text(file, "");  // Now, rather than find out after the whole run.
  }
  stress::Options own = suite;
  if (!model.empty()) own.load_model = [this] { return load_user_model(*this); };
  const bool on_terminal = isatty(STDERR_FILENO) == 1;
  const auto show = [&, calls = 0](const stress::Results& so_far) mutable {
    if (!on_terminal && calls++ % 30 != 0) return;
    const stress::ScenarioResult total = so_far.total();
    fmt::print(stderr, "seed {}: {:.0f} of {} s, {} cases, {} tasks{}", suite.seed, so_far.seconds,
               suite.seconds, total.cases, total.tasks, on_terminal ? "\r" : "\n");
  };
  StressReport report{stress::run(own, show), suite.seed, ""};
  if (on_terminal) fmt::print(stderr, "\x1b[K");
  const std::optional<stress::Fault>& fault = report.results.fault;
  if (fault) report.replay = replay_of(*this, *fault);
  fmt::print("{}", report.table());
  (void)std::fflush(stdout);
  if (!json_file.empty()) write_text(json_file, report.json());
  if (!junit_file.empty()) write_text(junit_file, report.junit());
  if (fault) {
    throw Error(
        ErrorCode::kOperatorFailed,
        fmt::format("fault{}: {}\nTo replay it: {}",
                    fault->scenario.empty()
                        ? ""
                        : fmt::format(" in case {} of {}", fault->case_number, fault->scenario),
                    fault->cause, report.replay));
  }
  if (report.results.interrupted)
    throw Error(ErrorCode::kCancelled, "interrupted, with no fault so far");
  if (report.results.total().cases == 0)
    throw Error(ErrorCode::kUnsupported, "every scenario was skipped");
}

}  // namespace rondel::cli
