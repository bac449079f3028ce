#include "tools/serve/served_model.h"

#include <utility>

namespace rondel::serve {

ServedModel::ServedModel(const std::string& name, const Options& options)
    : admission_(name, options),
      versions_(name, options),
      requests_(admission_, options),
      sequences_(versions_, admission_, options) {
  if (!options.state_store.empty()) store_.emplace(options, name, versions_);
}

VersionPtr ServedModel::version(std::string_view number) const {
  if (VersionPtr found = versions_.find(number)) return found;
  if (const VersionPtr highest = versions_.find("")) {
    throw Refusal(Status::kNotFound, "unknown model: {} is at version {}, not {}", cite(name()),
                  highest->number(), cite(number));
  }
  const auto failure = versions_.failure();
  throw Refusal(Status::kNotFound, "unknown model: {} is not loaded{}", cite(name()),
                failure ? ": " + failure->reason : "");
}

void ServedModel::submit(JobPtr job) {
  protocol::InferRequest& request = job->request;
  const bool has_sequence = !request.sequence.empty();
  try {
    VersionPtr active = versions_.find(job->wanted_version);
    // A chunk may name a version that is no longer active, and the batch looks for it.
    if (!active) active = version(has_sequence ? "" : job->wanted_version);
    if (!job->version) job->version = std::move(active);
  } catch (const Refusal& refusal) {
    return job->refuse(refusal);
  }
  job->answering_version = job->version->number();
  try {
    if (request.bare_input)
      job->version->signature().add_raw_input(request, *std::exchange(request.bare_input, {}));
    job->uses_state = has_sequence || job->version->starts_from_state(request);
    admission_.admit(*job);
  } catch (const std::exception& error) {
    return admission_.turn_away(std::move(job), protocol::refusal_for(error));
  }
  has_sequence ? sequences_.submit(std::move(job)) : requests_.submit(std::move(job));
}

void ServedModel::count_sockets(int change) {
  admission_.count([&](ModelStatistics& statistics) { statistics.open_sockets += change; });
}

void ServedModel::unload() {
  versions_.unload();
  admission_.wait_until_empty();
  sequences_.forget_sequences();
}

void ServedModel::release_drained_versions() {
  versions_.release_drained(
      [&](const ModelVersion& version) { return store_ && store_->has_open_sequences(version); });
}

}  // namespace rondel::serve
