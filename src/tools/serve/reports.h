// What the server says of itself and its models: the contents, their JSON, and Prometheus's text.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tools/serve/service.h"

namespace rondel::serve {

struct StatisticsReport {
  std::string model;
  std::string version;
  VersionStatistics statistics;
  std::uint64_t last_inference_ms;  // Since 1970, or 0 if no request has succeeded.
};

// For the active versions. An empty name or version stands for all. Throws Refusal if one that is
// named is not loaded.
[[nodiscard]] std::vector<StatisticsReport> statistics_of(const Repository& repository,
                                                          std::string_view model,
                                                          std::string_view version);

// The shape without the leading axis of max_batch_size, as a configuration gives it.
[[nodiscard]] Shape config_dims(const Shape& shape, const Signature& signature);

[[nodiscard]] std::string health_json(std::string_view state, std::string_view model = "");
[[nodiscard]] std::string server_metadata_json();
[[nodiscard]] std::string model_metadata_json(const ServedModel& model,
                                              const ModelVersion& version);
[[nodiscard]] std::string model_config_json(const ServedModel& model, const ModelVersion& version);
[[nodiscard]] std::string statistics_json(const std::vector<StatisticsReport>& reports);
[[nodiscard]] std::string index_json(const std::vector<Repository::Entry>& entries);

[[nodiscard]] std::string metrics_text(const Service& service);

}  // namespace rondel::serve
