#include "tools/serve/repository.h"

#include <algorithm>

#include "tools/serve/log.h"

namespace rondel::serve {
namespace {

template <class Map>
void require_inputs(const Map& entries, const std::vector<VersionPtr>& versions, const char* flag) {
  for (const auto& entry : entries) {
    const auto has_it = [&](const VersionPtr& version) {
      return std::ranges::count(version->session().get_inputs(), entry.first, &TensorInfo::name) >
             0;
    };
    if (versions.empty() || std::ranges::any_of(versions, has_it)) continue;
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("{}: no model has an input {}", flag, cite(entry.first)));
  }
}

Repository::Entry unloaded_entry(const std::string& name, const ModelSource& source) {
  try {
    return {name, std::to_string(ModelFiles(source).chosen_versions().back()), "UNAVAILABLE",
            "unloaded"};
  } catch (const std::exception& error) {
    return {name, "", "UNAVAILABLE", protocol::printable(error.what())};
  }
}

}  // namespace

Repository::Repository(const Options& options) : options_(options) {
  const ModelSources sources = find_models(options.models);
  load_all(sources);
  std::vector<VersionPtr> versions;
  bool has_failures = false;
  for (const ServedModel* model : models()) {
    for (const VersionPtr& version : model->versions().active()) versions.push_back(version);
    has_failures |= model->versions().failure().has_value();
  }
  if (versions.empty() && !options.allow_load) {
    throw Error(ErrorCode::kInvalidArgument,
                has_failures ? "no model could be loaded"
                             : "found no model: expected NAME.onnx, NAME/model.onnx or "
                               "NAME/VERSION/model.onnx");
  }
  if (has_failures) return;  // A flag may be meant for a model that failed.
  require_inputs(options.states, versions, "--state");
  require_inputs(options.time_axes, versions, "--time-axis");
}

ServedModel* Repository::lookup(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto found = models_.find(name);
  return found == models_.end() ? nullptr : found->second.get();
}

ServedModel& Repository::find(std::string_view name) const {
  if (ServedModel* model = lookup(name)) return *model;
  throw Refusal(Status::kNotFound, "unknown model: {} is not loaded", cite(name));
}

ServedModel& Repository::find_or_add(const std::string& name) {
  if (ServedModel* model = lookup(name)) return *model;
  auto model = std::make_unique<ServedModel>(name, options_);
  const std::lock_guard lock(mutex_);
  return *(models_[name] = std::move(model));
}

std::vector<ServedModel*> Repository::models() const {
  const std::lock_guard lock(mutex_);
  std::vector<ServedModel*> all;
  all.reserve(models_.size());
  for (const auto& entry : models_) all.push_back(entry.second.get());
  return all;
}

std::vector<Repository::Entry> Repository::index(bool only_ready) const {
  std::vector<Entry> entries;
  for (const ServedModel* model : models()) {
    const VersionSet& versions = model->versions();
    for (const VersionPtr& version : versions.active())
      entries.push_back({model->name(), version->number(), "READY"});
    if (only_ready) continue;
    for (const VersionPtr& version : versions.draining())
      entries.push_back({model->name(), version->number(), "UNLOADING", "finishing its sequences"});
    if (const auto failure = versions.failure())
      entries.push_back({model->name(), failure->version, "UNAVAILABLE", failure->reason});
  }
  if (only_ready) return entries;
  for (const auto& [name, source] : find_models(options_.models)) {
    const ServedModel* model = lookup(name);
    if (model == nullptr || (!model->versions().find("") && !model->versions().failure()))
      entries.push_back(unloaded_entry(name, source));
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
  const ModelSources sources = find_models(options_.models);
  const auto found = sources.find(name);
  if (found == sources.end())
    throw Refusal(Status::kNotFound, "unknown model: the repository has no {}", cite(name));
  if (!ModelFiles(found->second).is_confined)
    throw Refusal(Status::kForbidden, "model {} is a link out of the repository", cite(name));
  find_or_add(name).load(found->second);
}

void Repository::unload(const std::string& name) {
  require_permission();
  if (ServedModel* model = lookup(name)) return model->unload();
  if (!find_models(options_.models).contains(name))
    throw Refusal(Status::kNotFound, "unknown model: the repository has no {}", cite(name));
}

void Repository::load_all(const ModelSources& sources) {
  for (const auto& [name, source] : sources) {
    try {
      find_or_add(name).load(source);
    } catch (const Error&) {
      continue;  // The model has logged the cause, and keeps it for the index.
    }
  }
}

void Repository::refresh() {
  try {
    const ModelSources sources = find_models(options_.models);
    for (ServedModel* model : models()) {
      if (!sources.contains(model->name())) model->unload();
    }
    load_all(sources);
  } catch (const std::exception& error) {
    log(LogLevel::kError, error.what());
  }
}

void Repository::release_drained_versions() const {
  for (ServedModel* model : models()) model->release_drained_versions();
}

}  // namespace rondel::serve
