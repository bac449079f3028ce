#include "tools/serve/model_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "net/url.h"
#include "rondel/error.h"

namespace rondel::serve {
namespace {

namespace fs = std::filesystem;

constexpr const char* kModelFileName = "model.onnx";

std::optional<std::uint64_t> version_of(const fs::path& folder) {
  return net::whole_number<std::uint64_t>(folder.filename().string());
}

bool is_there(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable);
}

// A link that leads nowhere counts, so that it is reported and the model is not served without it.
bool has_config(const fs::path& folder) {
  std::error_code unreadable;
  return fs::exists(fs::symlink_status(folder / kConfigFileName, unreadable));
}

// Triton lets the model's file be a folder, for weights in external files.
fs::path file_in(const fs::path& folder, const std::string& name) {
  const fs::path file = folder / (name.empty() ? kModelFileName : name);
  std::error_code unreadable;
  return fs::is_directory(file, unreadable) ? file / kModelFileName : file;
}

// With a configuration, a version's folder counts even without its file, as it does in Triton.
std::map<std::uint64_t, fs::path> versions_in(const fs::path& folder, const ModelConfig& config) {
  const std::string& name = config.fields.default_model_filename();
  std::map<std::uint64_t, fs::path> versions;
  for (const fs::directory_entry& entry :
       fs::directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    const auto version = version_of(entry.path());
    if (!version || !entry.is_directory()) continue;
    if (const fs::path file = file_in(entry.path(), name); config.exists() || is_there(file))
      versions.emplace(*version, file);
  }
  if (const fs::path file = file_in(folder, name); versions.empty() && is_there(file))
    versions.emplace(1, file);
  return versions;
}

bool is_model_folder(const fs::path& folder) {
  return has_config(folder) || !versions_in(folder, {}).empty();
}

void add_model(ModelSources& models, const fs::path& name, const ModelSource& model) {
  if (const auto [taken, added] = models.emplace(name.string(), model); !added) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("both '{}' and '{}' would be served as '{}'",
                            taken->second.path.string(), model.path.string(), name.string()));
  }
}

void add_file(ModelSources& models, const fs::path& file) {
  const bool is_nameless = file.filename() == kModelFileName;
  add_model(models, is_nameless ? file.parent_path().filename() : file.stem(),
            {file, fs::canonical(file)});
}

void add_folder(ModelSources& models, const fs::path& folder) {
  if (is_model_folder(folder)) return add_model(models, folder.filename(), {folder, folder});
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path& path = entry.path();
    if (path.filename().string().starts_with('.')) continue;
    if (entry.is_regular_file() && path.extension() == ".onnx") {
      add_model(models, path.stem(), {path, folder});
    } else if (entry.is_directory() && is_model_folder(path)) {
      add_model(models, path.filename(), {path, folder});
    }
  }
}

}  // namespace

ModelSources find_models(const std::vector<fs::path>& places) {
  ModelSources models;
  for (const fs::path& given : places) {
    try {
      fs::path place = fs::absolute(given).lexically_normal();
      if (!place.has_filename()) place = place.parent_path();
      fs::is_directory(place) ? add_folder(models, place) : add_file(models, place);
    } catch (const fs::filesystem_error& error) {
      throw Error(ErrorCode::kIo, fmt::format("cannot look for models in '{}': {}", given.string(),
                                              error.code().message()));
    }
  }
  return models;
}

ModelFiles::ModelFiles(const ModelSource& source) {
  // A file or a version's folder that is named by itself still has its model's configuration.
  const bool is_file = !fs::is_directory(source.path);
  const fs::path folder = is_file ? source.path.parent_path() : source.path;
  if (has_config(folder)) {
    config = read_config(folder);
  } else if (version_of(folder) && has_config(folder.parent_path())) {
    config = read_config(folder.parent_path());
  }
  if (config.folder != source.path) config.fields.clear_version_policy();
  if (is_file) {
    versions.emplace(1, source.path);
  } else {
    versions = versions_in(folder, config);
  }
  const fs::path within = fs::canonical(source.within);
  is_confined = std::ranges::none_of(versions, [&](const auto& version) {
    return *fs::weakly_canonical(version.second).lexically_relative(within).begin() == "..";
  });
}

std::vector<std::uint64_t> ModelFiles::chosen_versions() const {
  const triton::VersionPolicy& policy = config.fields.version_policy();
  const auto& named = policy.specific().versions();
  for (const std::uint64_t number : named) {
    if (!versions.contains(number))
      refuse_config("version_policy names version {}, which has no folder", number);
  }
  std::vector<std::uint64_t> chosen;
  for (const auto& [number, file] : versions) {
    if (!policy.has_specific() || std::count(named.begin(), named.end(), number) > 0)
      chosen.push_back(number);
  }
  if (!policy.has_specific() && !policy.has_all()) {
    const std::size_t count = policy.has_latest() ? policy.latest().num_versions() : 1;
    chosen.erase(chosen.begin(), chosen.end() - std::min(count, chosen.size()));
  }
  if (chosen.empty()) {
    throw Error(ErrorCode::kInvalidModel, versions.empty() ? "it has no version's folder"
                                                           : "its version_policy takes no version");
  }
  return chosen;
}

}  // namespace rondel::serve
