#pragma once

#include "tools/serve/options.h"

namespace rondel::serve {

// Prints where it listens, and serves until SIGTERM or SIGINT, after which it finishes what it has
// accepted. SIGHUP makes it read the models again. If it cannot start, it logs why and returns
// false. No other thread may exist yet.
[[nodiscard]] bool run_server(const Options& options);

}  // namespace rondel::serve
