// Finds models, and their versions, in files and folders.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "tools/serve/model_config.h"

namespace rondel::serve {

struct ModelSource {
  std::filesystem::path path;    // An ONNX file, or a model's folder.
  std::filesystem::path within;  // The place that was given, in which it was found.
};

using ModelSources = std::map<std::string, ModelSource, std::less<>>;

// The models, by name, in these files, models' folders and repositories. Throws Error if a place is
// unreadable, or two models would have one name.
[[nodiscard]] ModelSources find_models(const std::vector<std::filesystem::path>& places);

struct ModelFiles {
  // Throws Error if the configuration is refused or the folder is unreadable.
  explicit ModelFiles(const ModelSource& source);

  // The versions that version_policy chooses, in rising order. Throws Error if one is missing.
  [[nodiscard]] std::vector<std::uint64_t> chosen_versions() const;

  ModelConfig config;
  std::map<std::uint64_t, std::filesystem::path> versions;
  // False if a link leads out of the place in which the model was found.
  bool is_confined = true;
};

}  // namespace rondel::serve
