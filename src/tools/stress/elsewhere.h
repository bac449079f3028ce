#pragma once

#include <chrono>
#include <functional>

namespace rondel::stress {

// Calls `work` after the delay, on one of two threads that are not rondel's.
void call_elsewhere(std::chrono::microseconds delay, std::function<void()> work);

}  // namespace rondel::stress
