#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "tools/serve/background_thread.h"
#include "tools/serve/repository.h"

namespace rondel::serve {

inline constexpr const char* kServerName = "rondel";
inline constexpr const char* kPlatform = "onnx_onnxv1";
inline constexpr std::array kExtensions{"binary_tensor_data", "model_configuration",
                                        "model_repository", "sequence", "statistics"};
// Larger messages are decoded away from the I/O thread.
inline constexpr std::size_t kMaxBytesDecodedInPlace = 64 << 10;

// What HTTP and gRPC have in common.
struct Service {
  explicit Service(const Options& own) : options(own), repository(own) {}

  // Takes the value of the Authorization header. Throws Refusal.
  void authenticate(std::string_view authorization) const;

  const Options& options;
  Repository repository;
  std::atomic<bool> is_ready = true;
  std::atomic<std::int64_t> http_connections = 0;
  std::atomic<std::int64_t> grpc_calls = 0;
  // Of any kind and over either protocol, by HTTP status.
  std::array<std::atomic<std::uint64_t>, 600> refusals{};
  BackgroundThread loader;  // For the repository's slow calls.
  BackgroundThread decoder;
};

}  // namespace rondel::serve
