#pragma once

#include <cstdint>
#include <string>

#include "tools/stress/stress.h"

namespace rondel::cli {

struct StressReport {
  stress::Results results;
  std::uint64_t seed = 0;
  std::string replay;  // The command, if there was a fault.

  [[nodiscard]] std::string table() const;
  [[nodiscard]] std::string json() const;
  [[nodiscard]] std::string junit() const;
};

}  // namespace rondel::cli
