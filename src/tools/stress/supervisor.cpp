// The parent process: it starts the cases, watches their memory, and gathers what they leave.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <memory>
#include <system_error>

#include "base/fail.h"
#include "tools/stress/shared_status.h"

namespace rondel::stress {
namespace {

// Caches and the allocator's own pools fill in the first minutes, and a leak goes on growing.
constexpr double kMinSecondsForGrowth = 120;
constexpr std::int64_t kMaxGrowthBytes = std::int64_t{32} << 20;  // A quarter.

std::vector<int> chosen_scenarios(const Options& options) {
  std::vector<int> chosen;
  for (int i = 0; i < std::ssize(kScenarios); ++i) {
    if (options.scenarios.empty() || std::ranges::count(options.scenarios, kScenarios[i].name) > 0)
      chosen.push_back(i);
  }
  return chosen;
}

std::shared_ptr<SharedStatus> shared_board() {
  void* memory = mmap(nullptr, sizeof(SharedStatus), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  return {new (memory) SharedStatus,
          [](SharedStatus* status) { munmap(status, sizeof(SharedStatus)); }};
}

// Holds back the signals that the parent waits for. The child never takes them: it is told to stop.
class HeldSignals {
 public:
  HeldSignals() noexcept {
    sigemptyset(&held_);
    for (const int signal : {SIGINT, SIGTERM, SIGCHLD}) sigaddset(&held_, signal);
    pthread_sigmask(SIG_BLOCK, &held_, &saved_);
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }

  // Waits a tenth of a second at most. True if the user wants to stop.
  [[nodiscard]] bool wait() const noexcept {
    const timespec tick{0, 100'000'000};
    const int signal = sigtimedwait(&held_, nullptr, &tick);
    return signal == SIGINT || signal == SIGTERM;
  }

 private:
  sigset_t held_{};
  sigset_t saved_{};
};

class MemoryWatch {
 public:
  void sample(pid_t process, double share_of_run) {
    std::int64_t all_pages = 0;
    std::int64_t resident_pages = 0;
    std::ifstream(fmt::format("/proc/{}/statm", process)) >> all_pages >> resident_pages;
    if (resident_pages == 0) return;  // It has ended.
    Quarter& quarter = quarters_[static_cast<int>(std::min(3.0, 4 * share_of_run))];
    quarter.total_bytes += resident_pages * sysconf(_SC_PAGESIZE);
    ++quarter.samples;
  }

  [[nodiscard]] std::vector<std::int64_t> mean_bytes() const {
    std::vector<std::int64_t> means;
    for (const auto& [total_bytes, samples] : quarters_) {
      if (samples > 0) means.push_back(total_bytes / samples);
    }
    return means;
  }

 private:
  struct Quarter {
    std::int64_t total_bytes = 0;
    std::int64_t samples = 0;
  };
  std::array<Quarter, 4> quarters_;
};

void read_counts(const SharedStatus& status, const std::vector<int>& scenarios, bool has_ended,
                 Results& results) {
  results.scenarios.clear();
  for (const int scenario : scenarios) {
    const SharedStatus::Row& row = status.rows[scenario];
    results.scenarios.push_back({std::string(kScenarios[scenario].name), row.cases, row.checks,
                                 row.tasks, 1e-9 * static_cast<double>(row.nanoseconds),
                                 has_ended ? row.skipped.text() : ""});
  }
}

// The C library has these names only from glibc 2.32 on.
std::string signal_name(int number) {
  switch (number) {
    case SIGABRT:
      return "SIGABRT";
    case SIGBUS:
      return "SIGBUS";
    case SIGFPE:
      return "SIGFPE";
    case SIGILL:
      return "SIGILL";
    case SIGKILL:
      return "SIGKILL";
    case SIGSEGV:
      return "SIGSEGV";
    default:
      return fmt::format("signal {}", number);
  }
}

Fault fault_of(const SharedStatus& status, int exit_status) {
  Fault fault{status.scenario < 0 ? "" : std::string(kScenarios[status.scenario].name),
              status.case_number, status.fault.text()};
  if (!fault.cause.empty()) return fault;
  fault.cause = WIFSIGNALED(exit_status)
                    ? fmt::format("the process was ended by {}", signal_name(WTERMSIG(exit_status)))
                    : fmt::format("the process exited with status {}; see any sanitizer's report",
                                  WEXITSTATUS(exit_status));
  return fault;
}

}  // namespace

ScenarioResult Results::total() const {
  ScenarioResult sum{"total"};
  for (const ScenarioResult& scenario : scenarios) {
    sum.cases += scenario.cases;
    sum.checks += scenario.checks;
    sum.tasks += scenario.tasks;
    sum.seconds += scenario.seconds;
  }
  return sum;
}

std::vector<std::string> scenario_names() {
  std::vector<std::string> names;
  names.reserve(std::size(kScenarios));
  for (const Scenario& scenario : kScenarios) names.emplace_back(scenario.name);
  return names;
}

Results run(const Options& options, const std::function<void(const Results&)>& progress) {
  const std::vector<int> scenarios = chosen_scenarios(options);
  const std::shared_ptr<SharedStatus> status = shared_board();
  const HeldSignals signals;
  (void)std::signal(SIGCHLD,
                    SIG_DFL);  // If it came ignored, the child's status would be lost.
  (void)std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    // NOLINTNEXTLINE(concurrency-mt-unsafe): only exit() runs LeakSanitizer, and the pool is idle.
    std::exit(run_cases(options, scenarios, *status));
  }

  Results results;
  MemoryWatch memory;
  const auto start = std::chrono::steady_clock::now();
  int exit_status = 0;
  for (double shown = 0; waitpid(child, &exit_status, WNOHANG) == 0;) {
    if (signals.wait()) {
      if (results.interrupted) kill(child, SIGKILL);  // The second time.
      status->stop = results.interrupted = true;
    }
    results.seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    memory.sample(child, results.seconds / options.seconds);
    if (results.seconds < shown + 1) continue;
    shown = results.seconds;
    read_counts(*status, scenarios, false, results);
    progress(results);
  }
  if (const std::string refusal = status->refusal.text(); !refusal.empty())
    throw Error(ErrorCode::kInvalidArgument, refusal);
  read_counts(*status, scenarios, true, results);
  const std::vector<std::int64_t>& bytes = results.resident_bytes = memory.mean_bytes();
  if (exit_status != 0) {
    results.fault = fault_of(*status, exit_status);
  } else if (options.seconds >= kMinSecondsForGrowth && bytes.size() == 4 &&
             bytes[3] - bytes[2] > kMaxGrowthBytes && bytes[2] - bytes[1] > kMaxGrowthBytes) {
    results.fault = {"", 0,
                     fmt::format("memory keeps growing: {} MiB more in the second half",
                                 (bytes[3] - bytes[1]) >> 20)};
  }
  return results;
}

}  // namespace rondel::stress
