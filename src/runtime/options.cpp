#include "rondel/options.h"

#include <algorithm>
#include <array>

#include "base/fail.h"

namespace rondel {

Strategy strategy_from_name(std::string_view name) {
  constexpr std::array<std::string_view, 4> kNames{"auto", "serial", "wavefront", "sharded"};
  const auto* found = std::ranges::find(kNames, name);  // They are in the order of Strategy.
  if (found == kNames.end()) {
    fail(ErrorCode::kInvalidArgument, "expected a strategy of {}, got {}", quote_all(kNames),
         quote(name));
  }
  return static_cast<Strategy>(found - kNames.begin());
}

}  // namespace rondel
