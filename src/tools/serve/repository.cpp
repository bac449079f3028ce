#include "tools/serve/repository.h"

#include <algorithm>
#include <cstdio>

namespace rondel::serve {
namespace {

template <class Map>
void require_inputs(const Map& entries, const std::vector<ModelPtr>& models, const char* flag) {
  for (const auto& entry : entries) {
    const auto has_it = [&](const ModelPtr& model) {
      return std::ranges::count(model->session().get_inputs(), entry.first, &TensorInfo::name) > 0;
    };
    if (models.empty() || std::ranges::any_of(models, has_it)) continue;
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("{}: no model has an input {}", flag, cite(entry.first)));
  }
}

}  // namespace

void log(std::string_view line) {
  (void)std::fprintf(stderr, "rondel: %.*s\n", static_cast<int>(line.size()), line.data());
}

Repository::Repository(const Options& options) : options_(options) {
  for (const auto& [name, file] : find_models(options.models)) load_file(name, file);
  if (models_.empty() && !options.allow_load) {
    throw Error(ErrorCode::kInvalidArgument,
                "found no model: expected NAME.onnx, NAME/model.onnx or NAME/VERSION/model.onnx");
  }
  require_inputs(options.states, loaded(), "--state");
  require_inputs(options.time_axes, loaded(), "--time-axis");
}

ModelPtr Repository::lookup(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto found = models_.find(name);
  return found == models_.end() ? nullptr : found->second;
}

ModelPtr Repository::find(std::string_view name, std::string_view version) const {
  ModelPtr model = lookup(name);
  if (!model) throw Refusal(Status::kNotFound, "unknown model: {} is not loaded", cite(name));
  if (!version.empty() && version != model->version()) {
    throw Refusal(Status::kNotFound, "unknown model: {} is at version {}, not {}", cite(name),
                  model->version(), cite(version));
  }
  return model;
}

std::vector<ModelPtr> Repository::loaded() const {
  const std::lock_guard lock(mutex_);
  std::vector<ModelPtr> models;
  for (const auto& entry : models_) models.push_back(entry.second);
  return models;
}

std::vector<Repository::Entry> Repository::index(bool only_ready) const {
  std::vector<Entry> entries;
  for (const ModelPtr& model : loaded()) entries.push_back({model->name(), model->version(), true});
  if (only_ready) return entries;
  for (const auto& [name, file] : find_models(options_.models)) {
    if (!lookup(name)) entries.push_back({name, file.version, false});
  }
  return entries;
}

void Repository::require_permission() const {
  if (!options_.allow_load)
    throw Refusal(Status::kForbidden, "loading and unloading by request are off (--allow-load)");
}

void Repository::load(const std::string& name, bool has_overrides) {
  require_permission();
  if (has_overrides)
    throw Refusal(Status::kUnsupported, "a load cannot bring a configuration or files of its own");
  const ModelFiles files = find_models(options_.models);
  const auto found = files.find(name);
  if (found == files.end())
    throw Refusal(Status::kNotFound, "unknown model: the repository has no {}", cite(name));
  if (!found->second.is_confined)
    throw Refusal(Status::kForbidden, "model {} is a link out of the repository", cite(name));
  load_file(name, found->second);
}

void Repository::unload(const std::string& name) {
  require_permission();
  if (lookup(name)) return replace(name, nullptr);
  if (!find_models(options_.models).contains(name))
    throw Refusal(Status::kNotFound, "unknown model: the repository has no {}", cite(name));
}

void Repository::refresh() {
  const auto attempt = [](const auto& work) {
    try {
      work();
    } catch (const std::exception& error) {
      log(error.what());
    }
  };
  attempt([&] {
    const ModelFiles files = find_models(options_.models);
    for (const ModelPtr& model : loaded()) {
      if (!files.contains(model->name())) replace(model->name(), nullptr);
    }
    for (const auto& entry : files) attempt([&] { load_file(entry.first, entry.second); });
  });
}

void Repository::load_file(const std::string& name, const ModelFile& file) {
  try {
    Session session(file.path, options_.session);
    // An unchanged model keeps its sequences.
    if (const ModelPtr old = lookup(name); old && old->version() == file.version &&
                                           old->session().fingerprint() == session.fingerprint()) {
      return;
    }
    replace(name, std::make_shared<ServedModel>(name, file.version, std::move(session), options_));
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("cannot load model {}: {}", cite(name), error.what()));
  }
}

void Repository::replace(const std::string& name, const ModelPtr& model) {
  const ModelPtr old = lookup(name);
  {
    const std::lock_guard lock(mutex_);
    models_.erase(name);
    if (model) models_.emplace(name, model);
  }
  if (old) old->close();
  log(model
          ? fmt::format("loaded {} version {}: {}", cite(name), model->version(), model->summary())
          : fmt::format("unloaded {}", cite(name)));
}

}  // namespace rondel::serve
