#pragma once

#include <optional>
#include <string>

namespace rondel {

// After some errors, such as a fault in a kernel, CUDA refuses all further work until the process
// ends. This describes the first such error that a session has met, so that a service can ask to be
// restarted. Any thread may call it, and it never waits for a GPU.
[[nodiscard]] std::optional<std::string> gpu_fault();

}  // namespace rondel
