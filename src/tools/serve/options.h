#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "net/http_server.h"
#include "rondel/options.h"
#include "rondel/stream.h"
#include "tools/serve/log.h"

namespace rondel::serve {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

inline constexpr Seconds kLongestTimeout{1e6};

[[nodiscard]] inline Clock::duration ticks(Seconds time) {
  return std::chrono::duration_cast<Clock::duration>(time);
}

// docs/serving.md has each one's flag.
struct Options {
  std::vector<std::filesystem::path> models;  // Files, models' folders and repositories.
  bool allow_load = false;

  // Each model takes the entries that name an input of its own. With none, its pairs are inferred.
  StatePairs states;
  TimeAxes time_axes;
  bool whole_sequences = false;  // No pairs are inferred.
  // A request of a few bytes can name a vast batch, so the library's own limit is too generous.
  SessionOptions session{.limits = {.max_tensor_bytes = std::int64_t{1} << 30}};

  net::HttpServerOptions listening;  // For gRPC as well.
  // A protocol whose port is left out takes its usual one, or is left out if that is in use.
  std::optional<std::uint16_t> http_port;
  std::optional<std::uint16_t> grpc_port;
  std::string token;
  std::vector<std::string> allowed_origins;  // Of the pages that may open a WebSocket.
  LogOptions log;

  // For each model.
  std::int64_t max_sequences = 100'000;
  std::int64_t max_queue = 4096;
  std::int64_t max_queue_bytes = std::int64_t{1} << 30;
  std::int64_t max_batch = 128;
  Seconds sequence_timeout{60};  // Unless its configuration has one.

  std::string state_store;
  std::string store_authority_file;
  Seconds store_timeout{1};
};

}  // namespace rondel::serve
