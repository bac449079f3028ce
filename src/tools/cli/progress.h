#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdio>

namespace rondel::cli {

// Shows on standard error how far a long run has come.
class Progress {
 public:
  Progress(std::int64_t total, const char* unit) : total_(total), unit_(unit) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (line_is_open_) (void)std::fputc('\n', stderr);
  }

  // A terminal has its line rewritten. A log gets a new one now and then, and the last.
  void show(std::int64_t done) {
    using namespace std::chrono_literals;
    const auto now = std::chrono::steady_clock::now();
    if (done < total_ && now - shown_ < (is_terminal_ ? 100ms : 5000ms)) return;
    shown_ = now;
    line_is_open_ = is_terminal_;
    fmt::print(stderr, "{}{} of {} {} ({}%){}", is_terminal_ ? "\r" : "", done, total_, unit_,
               total_ > 0 ? 100 * done / total_ : 100, is_terminal_ ? "" : "\n");
  }

 private:
  std::int64_t total_;
  const char* unit_;
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  bool line_is_open_ = false;
  std::chrono::steady_clock::time_point shown_ = std::chrono::steady_clock::now();
};

}  // namespace rondel::cli
