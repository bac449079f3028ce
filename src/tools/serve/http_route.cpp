#include "tools/serve/http_route.h"

#include <array>

#include "net/url.h"
#include "protocol/refusal.h"

namespace rondel::serve {
namespace {

struct HttpRouteRow {
  std::string_view prefix;  // If it ends in a slash, a model's name follows.
  std::string_view suffix;
  HttpRoute::Call call;
  bool is_post = false;
};

constexpr std::string_view kModelsPath = "/v2/models/";
constexpr std::string_view kRepositoryPath = "/v2/repository/models/";
constexpr std::array<HttpRouteRow, 14> kRoutes{{
    {kModelsPath, "/infer", HttpRoute::Call::kInfer, true},
    {"/v2/health/live", "", HttpRoute::Call::kLive},
    {"/v2/health/ready", "", HttpRoute::Call::kReady},
    {"/v2", "", HttpRoute::Call::kServerMetadata},
    {"/metrics", "", HttpRoute::Call::kMetrics},
    {"/v2/models/stats", "", HttpRoute::Call::kAllStatistics},
    {kModelsPath, "", HttpRoute::Call::kModelMetadata},
    {kModelsPath, "/stream", HttpRoute::Call::kStream},
    {kModelsPath, "/ready", HttpRoute::Call::kModelReady},
    {kModelsPath, "/config", HttpRoute::Call::kModelConfig},
    {kModelsPath, "/stats", HttpRoute::Call::kModelStatistics},
    {"/v2/repository/index", "", HttpRoute::Call::kIndex, true},
    {kRepositoryPath, "/load", HttpRoute::Call::kLoad, true},
    {kRepositoryPath, "/unload", HttpRoute::Call::kUnload, true},
}};

// Removes it from the front of the path.
std::string_view take_segment(std::string_view& path) {
  const std::string_view segment = path.substr(0, path.find('/'));
  path.remove_prefix(segment.size());
  return segment;
}

}  // namespace

HttpRoute find_route(std::string_view target) {
  constexpr std::string_view kVersions = "/versions/";
  std::string_view path = target.substr(0, target.find('?'));
  if (path.ends_with('/')) path.remove_suffix(1);
  for (const HttpRouteRow& row : kRoutes) {
    if (!path.starts_with(row.prefix)) continue;
    std::string_view rest = path.substr(row.prefix.size());
    const std::string_view model = row.prefix.ends_with('/') ? take_segment(rest) : "";
    std::string_view version;
    if (row.prefix == kModelsPath && rest.starts_with(kVersions)) {
      rest.remove_prefix(kVersions.size());
      version = take_segment(rest);
    }
    if (rest == row.suffix)
      return {row.call, row.is_post, net::percent_decoded(model), net::percent_decoded(version)};
  }
  throw protocol::Refusal(protocol::Status::kNotFound, "there is no {}", protocol::cite(path));
}

}  // namespace rondel::serve
