#include "rondel/options.h"

#include "base/fail.h"

namespace rondel {

Strategy strategy_from_name(std::string_view name) {
  return static_cast<Strategy>(
      position_of(name, {"auto", "serial", "wavefront", "sharded"}, "a strategy"));
}

}  // namespace rondel
