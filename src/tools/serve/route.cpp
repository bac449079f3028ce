#include "tools/serve/route.h"

#include <array>

#include "net/url.h"
#include "protocol/refusal.h"

namespace rondel::serve {
namespace {

struct RouteRow {
  std::string_view prefix;  // If it ends in a slash, a model's name follows.
  std::string_view suffix;
  Route::Call call;
  bool is_post = false;
};

constexpr std::string_view kModelsPath = "/v2/models/";
constexpr std::string_view kRepositoryPath = "/v2/repository/models/";
constexpr std::array<RouteRow, 13> kRoutes{{
    {kModelsPath, "/infer", Route::Call::kInfer, true},
    {"/v2/health/live", "", Route::Call::kLive},
    {"/v2/health/ready", "", Route::Call::kReady},
    {"/v2", "", Route::Call::kServerMetadata},
    {"/metrics", "", Route::Call::kMetrics},
    {"/v2/models/stats", "", Route::Call::kAllStatistics},
    {kModelsPath, "", Route::Call::kModelMetadata},
    {kModelsPath, "/ready", Route::Call::kModelReady},
    {kModelsPath, "/config", Route::Call::kModelConfig},
    {kModelsPath, "/stats", Route::Call::kModelStatistics},
    {"/v2/repository/index", "", Route::Call::kIndex, true},
    {kRepositoryPath, "/load", Route::Call::kLoad, true},
    {kRepositoryPath, "/unload", Route::Call::kUnload, true},
}};

// Removes it from the front of the path.
std::string_view take_segment(std::string_view& path) {
  const std::string_view segment = path.substr(0, path.find('/'));
  path.remove_prefix(segment.size());
  return segment;
}

}  // namespace

Route find_route(std::string_view target) {
  constexpr std::string_view kVersions = "/versions/";
  std::string_view path = target.substr(0, target.find('?'));
  if (path.ends_with('/')) path.remove_suffix(1);
  for (const RouteRow& row : kRoutes) {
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
