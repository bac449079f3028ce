#include "tools/serve/version_set.h"

#include <algorithm>
#include <utility>

#include "net/url.h"
#include "tools/serve/job.h"
#include "tools/serve/log.h"

namespace rondel::serve {

VersionPtr VersionSet::find(std::string_view number) const {
  const std::lock_guard lock(mutex_);
  if (number.empty()) return active_.empty() ? nullptr : active_.back();
  for (const VersionPtr& version : active_) {
    if (version->number() == number) return version;
  }
  return nullptr;
}

std::vector<VersionPtr> VersionSet::active() const {
  const std::lock_guard lock(mutex_);
  return active_;
}

std::vector<VersionPtr> VersionSet::draining() const {
  const std::lock_guard lock(mutex_);
  return draining_;
}

std::optional<VersionSet::Failure> VersionSet::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

std::vector<std::string> VersionSet::numbers_in_folder() const {
  const std::lock_guard lock(mutex_);
  return numbers_in_folder_;
}

std::vector<VersionPtr> VersionSet::loaded_with(std::string_view number) const {
  const std::lock_guard lock(mutex_);
  std::vector<VersionPtr> found;
  for (const auto* versions : {&draining_, &active_}) {
    for (const VersionPtr& version : *versions) {
      if (version->number() == number) found.insert(found.begin(), version);
    }
  }
  return found;
}

std::vector<VersionPtr> VersionSet::find_or_load(const std::string& number) {
  if (std::vector<VersionPtr> found = loaded_with(number); !found.empty()) return found;
  std::unique_lock lock(mutex_);
  const ModelSource source = source_;
  lock.unlock();
  VersionPtr version;
  try {
    const ModelFiles files(source);
    const auto file = files.versions.find(net::whole_number<std::uint64_t>(number).value_or(0));
    if (file == files.versions.end()) throw Error(ErrorCode::kIo, "it is not in the repository");
    version = std::make_shared<ModelVersion>(number, file->second, files.config, options_);
  } catch (const std::exception& error) {
    throw Refusal(Status::kUnavailable,
                  "the sequence began on version {}, which this replica cannot load: {}",
                  cite(number), error.what());
  }
  log(LogLevel::kInfo, "loaded, to continue its sequences", {model_, number});
  lock.lock();
  draining_.push_back(version);
  return {version};
}

VersionPtr VersionSet::load_version(const ModelFiles& files, std::uint64_t number) const {
  auto version = std::make_shared<ModelVersion>(std::to_string(number), files.versions.at(number),
                                                files.config, options_);
  for (const VersionPtr& loaded : loaded_with(version->number())) {
    if (loaded->is_same_as(*version)) return loaded;
  }
  version->warm_up(find("").get());
  return version;
}

void VersionSet::load(const ModelSource& source) {
  std::string number;
  try {
    const ModelFiles files(source);
    std::vector<VersionPtr> versions;
    for (const std::uint64_t chosen : files.chosen_versions()) {
      number = std::to_string(chosen);
      versions.push_back(load_version(files, chosen));
    }
    activate(std::move(versions), source, files);
  } catch (const std::exception& error) {
    const std::string message = fmt::format("cannot load model {}: {}", cite(model_), error.what());
    log(LogLevel::kError, message, {model_, number});
    const std::lock_guard lock(mutex_);
    failure_ = Failure{number, protocol::printable(error.what())};
    throw Error(ErrorCode::kInvalidModel, protocol::printable(message));
  }
}

void VersionSet::activate(std::vector<VersionPtr> versions, const ModelSource& source,
                          const ModelFiles& files) {
  const std::lock_guard lock(mutex_);
  for (const VersionPtr& version : versions) {
    std::erase(draining_, version);
    if (std::erase(active_, version) == 0)
      log(LogLevel::kInfo, "loaded: " + version->summary(), {model_, version->number()});
  }
  for (const VersionPtr& replaced : active_) {
    log(LogLevel::kInfo, "replaced, and finishing its sequences", {model_, replaced->number()});
    draining_.push_back(replaced);
  }
  active_ = std::move(versions);
  failure_.reset();
  source_ = source;
  numbers_in_folder_.clear();
  for (const auto& version : files.versions)
    numbers_in_folder_.insert(numbers_in_folder_.begin(), std::to_string(version.first));
}

void VersionSet::unload() {
  std::vector<VersionPtr> versions;  // They are freed after the lock is.
  const std::lock_guard lock(mutex_);
  for (auto* own : {&active_, &draining_}) {
    for (VersionPtr& version : std::exchange(*own, {})) {
      log(LogLevel::kInfo, "unloaded", {model_, version->number()});
      versions.push_back(std::move(version));
    }
  }
  failure_.reset();
}

void VersionSet::release_drained(const std::function<bool(const ModelVersion&)>& is_needed) {
  constexpr long kOwnHolds = 2;  // That of the list, and that of its copy here.
  for (const VersionPtr& version : draining()) {
    if (version.use_count() > kOwnHolds || is_needed(*version)) continue;
    // A new hold is taken under this lock, or copied from one that the count includes.
    const std::lock_guard lock(mutex_);
    if (version.use_count() > kOwnHolds) continue;
    std::erase(draining_, version);
    log(LogLevel::kInfo, "unloaded, since its last sequence has gone", {model_, version->number()});
  }
}

}  // namespace rondel::serve
