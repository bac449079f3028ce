#include "bench_command.h"

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <cmath>

#include "array_files.h"
#include "bench_results.h"
#include "rondel/session.h"
#include "sample_feeds.h"
#include "text_files.h"

namespace rondel::cli {
namespace {

using BenchClock = std::chrono::steady_clock;
constexpr int kRounds = 3;

double seconds_since(BenchClock::time_point start) {
  return std::chrono::duration<double>(BenchClock::now() - start).count();
}

template <class T>
std::vector<T> or_default(const std::vector<T>& list, std::vector<T> usual) {
  return list.empty() ? std::move(usual) : list;
}

// On standard error, once a second after the first two. A terminal's line is rewritten.
class BenchProgress {
 public:
  explicit BenchProgress(std::size_t total) : total_(total) {}

  void advance() {
    ++done_;
    if (seconds_since(start_) < next_second_) return;
    next_second_ = seconds_since(start_) + (is_terminal_ ? 1 : 5);
    fmt::print(stderr, "timing: {:3}%{}", 100 * done_ / total_, is_terminal_ ? "\r" : "\n");
  }

  void clear() const {
    if (is_terminal_) fmt::print(stderr, "{:12}\r", "");
  }

 private:
  std::size_t total_;
  std::size_t done_ = 0;
  BenchClock::time_point start_ = BenchClock::now();
  double next_second_ = 2;
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
};

// A session, and the latencies of its runs on the inputs at hand.
struct Contender {
  BenchRow row;
  Session session;
  std::vector<double> latencies_ns{};

  void sample(const NamedTensors& feeds, double seconds) {
    (void)session.run(feeds);  // Makes the plan, and fills the caches.
    const BenchClock::time_point round = BenchClock::now();
    do {
      const BenchClock::time_point start = BenchClock::now();
      (void)session.run(feeds);
      latencies_ns.push_back(1e9 * seconds_since(start));
    } while (seconds_since(round) < seconds);
  }

  // By nearest rank.
  [[nodiscard]] double percentile_ns(double share) {
    const auto rank = latencies_ns.begin() +
                      std::lround(std::ceil(share * static_cast<double>(latencies_ns.size()))) - 1;
    std::ranges::nth_element(latencies_ns, rank);
    return *rank;
  }
};

class Bench {
 public:
  explicit Bench(const BenchCommand& command)
      : command_(command),
        model_(Model::load(command.model, command.options.limits)),
        baseline_(contender("auto", "chains", 1)),
        cores_(contender("auto", "chains", 0).session.threads()) {
    std::vector<int> doubling;
    for (int count = 1; count < cores_; count *= 2) doubling.push_back(count);
    doubling.push_back(cores_);
    for (const std::string& strategy : or_default(command.strategies, {"serial", "auto"})) {
      if (strategy == "serial") {
        contenders_.push_back(contender(strategy, "single", 1));
        continue;
      }
      for (const std::string& partition : or_default(command.partitions, {"chains"})) {
        for (const int threads : or_default(command.threads, doubling))
          contenders_.push_back(contender(strategy, partition, threads));
      }
    }
  }

  [[nodiscard]] BenchResults run() {
    const std::vector<std::int64_t> all_steps = or_default(command_.steps, {256});
    const std::vector<std::int64_t> batches = or_default(command_.batches, {1});
    // All the inputs are checked before any time is spent.
    std::vector<std::pair<BenchCase, NamedTensors>> cases;
    for (const std::int64_t steps : all_steps) {
      for (const std::int64_t batch : batches) cases.push_back(inputs_for(steps, batch));
    }
    BenchResults results{command_.model, std::string(baseline_.session.instruction_set()),
                         command_.options.precision, cores_};
    if (!command_.json)
      fmt::print("{:?}: {}, {}, {} cores\n", results.model, results.precision,
                 results.instruction_set, cores_);
    BenchProgress progress(cases.size() * contenders_.size() * (kRounds + 1));
    for (auto& [one, feeds] : cases) {
      measure(one, feeds, progress);
      progress.clear();
      if (!command_.json) fmt::print("{}", bench_table(one));
      results.cases.push_back(std::move(one));
    }
    return results;
  }

 private:
  [[nodiscard]] Contender contender(const std::string& strategy, const std::string& partition,
                                    int threads) const {
    SessionOptions options = command_.options;
    options.threads = threads;
    options.strategy = strategy_from_name(strategy);
    options.partition = partition_from_name(partition);
    return {{strategy, partition, threads}, Session(model_, options)};
  }

  [[nodiscard]] std::pair<BenchCase, NamedTensors> inputs_for(std::int64_t steps,
                                                              std::int64_t batch) const {
    BenchCase one;
    NamedTensors feeds;
    if (command_.inputs_file.empty()) {
      Sample sample = sample_inputs(model_, baseline_.session, steps, batch);
      const auto check = [](bool is_asked, bool is_free, const char* flag) {
        if (is_asked && !is_free)
          throw Error(ErrorCode::kInvalidArgument,
                      fmt::format("{}: the model's inputs have no free dimension for it", flag));
      };
      check(!command_.steps.empty(), sample.has_steps, "--steps");
      check(batch != 1, sample.has_batch, "--batch");
      if (sample.has_steps) one.steps = steps;
      if (sample.has_batch) one.batch = batch;
      feeds = std::move(sample.feeds);
    } else {
      feeds = read_npz(command_.inputs_file);
    }
    for (const auto& [name, tensor] : feeds)
      one.inputs += fmt::format("{}{:?} {}", one.inputs.empty() ? "" : ", ", name,
                                to_string(type_of(tensor)));
    return {std::move(one), std::move(feeds)};
  }

  // The rounds are interleaved, so that a drift in the machine's speed touches every row alike.
  void measure(BenchCase& one, const NamedTensors& feeds, BenchProgress& progress) {
    const auto listed = std::ranges::find_if(contenders_, [](const Contender& c) {
      return c.row.strategy == "auto" && c.row.partition == "chains" && c.row.threads == 1;
    });
    Contender& baseline = listed != contenders_.end() ? *listed : baseline_;
    for (int round = 0; round < kRounds; ++round) {
      if (listed == contenders_.end()) baseline.sample(feeds, command_.seconds / kRounds);
      for (Contender& contender : contenders_) {
        contender.sample(feeds, command_.seconds / kRounds);
        progress.advance();
      }
    }
    one.one_thread_ns = baseline.percentile_ns(0.5);
    baseline_.latencies_ns.clear();

    for (std::size_t i = 0; i < contenders_.size(); ++i) {
      Contender& contender = contenders_[i];
      BenchRow& row = one.rows.emplace_back(contender.row);
      row.runs = std::ssize(contender.latencies_ns);
      row.p50_ns = contender.percentile_ns(0.5);
      row.p99_ns = contender.percentile_ns(0.99);
      row.profile = contender.session.profile(feeds);
      contender.latencies_ns.clear();
      const BenchRow& own = contender.row;
      const BenchRow* next = i + 1 < contenders_.size() ? &contenders_[i + 1].row : nullptr;
      if (own.strategy != "serial" &&
          (next == nullptr || next->strategy != own.strategy || next->partition != own.partition)) {
        for (const int cores : command_.simulated_cores)
          one.rows.push_back({.strategy = own.strategy,
                              .partition = own.partition,
                              .threads = cores,
                              .profile = contender.session.simulate(feeds, cores)});
      }
      progress.advance();
    }
    for (BenchRow& row : one.rows) {  // Only one timeline is written.
      if (&row != &one.featured()) row.profile.tasks = std::vector<TaskTime>();
    }
  }

  const BenchCommand& command_;
  Model model_;
  Contender baseline_;
  int cores_;
  std::vector<Contender> contenders_;
};

}  // namespace

void BenchCommand::execute() const {
  refuse_overwriting(trace_file, {model, inputs_file});
  refuse_overwriting(plot_file, {model, inputs_file});
  if (!plot_file.empty() && plot_file == trace_file)
    throw Error(ErrorCode::kInvalidArgument, "--plot and --trace name the same file");
  const BenchResults results = Bench(*this).run();
  if (json) fmt::print("{}", bench_json(results));
  if (!trace_file.empty())
    write_text(trace_file, bench_trace(results.cases.back().featured().profile));
  if (!plot_file.empty()) write_text(plot_file, bench_plot(model, results.cases.back()));
}

}  // namespace rondel::cli
