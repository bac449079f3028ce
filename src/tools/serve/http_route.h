#pragma once

#include <string>
#include <string_view>

namespace rondel::serve {

// What an HTTP request asks for.
struct HttpRoute {
  enum class Call {
    kInfer,
    kStream,
    kLive,
    kReady,
    kServerMetadata,
    kMetrics,
    kAllStatistics,
    kModelMetadata,
    kModelReady,
    kModelConfig,
    kModelStatistics,
    kIndex,
    kLoad,
    kUnload,
  };

  Call call;
  bool is_post;
  std::string model{};
  std::string version{};
};

// Throws Refusal or Error if the target is none of the protocol's.
[[nodiscard]] HttpRoute find_route(std::string_view target);

}  // namespace rondel::serve
