#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace rondel {

// What an ONNX file says about itself. The text is as the file has it, and may not be UTF-8. All of
// it is empty for a model that was built or composed.
struct ModelMetadata {
  std::string producer_name{};
  std::string producer_version{};
  std::string domain{};
  std::string description{};
  std::string graph_name{};
  std::string graph_description{};
  std::int64_t version = 0;
  // The file's metadata_props. Where a key comes twice, the later value stands.
  std::map<std::string, std::string> properties{};
};

}  // namespace rondel
