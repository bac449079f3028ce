#include "tools/serve/model_files.h"

#include <fmt/core.h>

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

// Triton lets model.onnx be a folder, for weights in external files.
std::optional<fs::path> file_in(const fs::path& folder) {
  fs::path file = folder / kModelFileName;
  std::error_code unreadable;
  if (fs::is_directory(file, unreadable)) file /= kModelFileName;
  return fs::is_regular_file(file, unreadable) ? std::optional(file) : std::nullopt;
}

std::optional<ModelFile> model_in(const fs::path& folder) {
  std::optional<ModelFile> model;
  std::optional<std::uint64_t> highest;
  for (const fs::directory_entry& entry :
       fs::directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    const auto version = version_of(entry.path());
    if (const auto file = version > highest ? file_in(entry.path()) : std::nullopt) {
      model = ModelFile{*file, std::to_string(*version)};
      highest = version;
    }
  }
  if (const auto file = model ? std::nullopt : file_in(folder)) model = ModelFile{*file};
  return model;
}

void add_model(ModelFiles& models, const fs::path& name, ModelFile model, const fs::path& within) {
  const fs::path inside = fs::canonical(model.path).lexically_relative(fs::canonical(within));
  model.is_confined = *inside.begin() != "..";
  if (const auto [taken, added] = models.emplace(name.string(), model); !added) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("both '{}' and '{}' would be served as '{}'",
                            taken->second.path.string(), model.path.string(), name.string()));
  }
}

void add_file(ModelFiles& models, const fs::path& file) {
  const bool is_nameless = file.filename() == kModelFileName;
  add_model(models, is_nameless ? file.parent_path().filename() : file.stem(), {file}, file);
}

void add_folder(ModelFiles& models, const fs::path& folder) {
  if (const auto model = model_in(folder))
    return add_model(models, folder.filename(), *model, folder);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path& path = entry.path();
    if (path.filename().string().starts_with('.')) continue;
    if (entry.is_regular_file() && path.extension() == ".onnx") {
      add_model(models, path.stem(), {path}, folder);
    } else if (const auto model = entry.is_directory() ? model_in(path) : std::nullopt) {
      add_model(models, path.filename(), *model, folder);
    }
  }
}

}  // namespace

ModelFiles find_models(const std::vector<fs::path>& places) {
  ModelFiles models;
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

}  // namespace rondel::serve
