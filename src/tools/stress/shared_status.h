// What the process that runs the cases shares with the one that watches it.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <string_view>

#include "tools/stress/scenarios.h"

namespace rondel::stress {

// Read only once the writing process has ended.
template <std::size_t kBytes>
struct Note {
  void set(std::string_view text) noexcept { letters[text.copy(letters.data(), kBytes - 1)] = 0; }
  [[nodiscard]] std::string text() const { return letters.data(); }

  std::array<char, kBytes> letters{};
};

struct SharedStatus {
  struct Row {
    std::atomic<std::int64_t> cases{0};
    std::atomic<std::int64_t> checks{0};
    std::atomic<std::int64_t> tasks{0};
    std::atomic<std::int64_t> nanoseconds{0};
    Note<512> skipped;
  };

  std::array<Row, kScenarios.size()> rows;
  std::atomic<int> scenario{-1};  // That of the case in progress.
  std::atomic<std::int64_t> case_number{0};
  std::atomic<bool> stop{false};  // After that case.
  Note<1 << 16> fault;
  Note<1 << 12> refusal;  // Of the user's model, before any case.
};

// Runs cases of these scenarios, by index, until it is told to stop. Returns an exit status, or on
// a hang ends the process.
[[nodiscard]] int run_cases(const Options& options, std::vector<int> scenarios,
                            SharedStatus& status);

}  // namespace rondel::stress
