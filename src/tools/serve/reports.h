// What the HTTP side says of the server and its models: JSON, and Prometheus's text.
#pragma once

#include <string>
#include <vector>

#include "tools/serve/service.h"

namespace rondel::serve {

[[nodiscard]] std::string server_metadata_json();
[[nodiscard]] std::string model_metadata_json(const ServedModel& model);
[[nodiscard]] std::string model_config_json(const ServedModel& model, const Options& options);
[[nodiscard]] std::string statistics_json(const std::vector<ModelPtr>& models);
[[nodiscard]] std::string index_json(const std::vector<Repository::Entry>& entries);

[[nodiscard]] std::string metrics_text(const Service& service);

}  // namespace rondel::serve
