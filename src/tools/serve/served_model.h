#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tools/serve/admission_control.h"
#include "tools/serve/request_batcher.h"
#include "tools/serve/sequence_batcher.h"
#include "tools/serve/state_store.h"
#include "tools/serve/version_set.h"

namespace rondel::serve {

// A model's name, with its versions, queues and counters. It lasts as long as the server does,
// whatever is loaded and unloaded.
class ServedModel {
 public:
  ServedModel(const std::string& name, const Options& options);
  // Finishes what was accepted.
  ~ServedModel() { admission_.wait_until_empty(); }

  // These are for any thread, and never make it wait.
  void submit(JobPtr job);
  // An active version; an empty number stands for the highest. Throws Refusal if there is none.
  [[nodiscard]] VersionPtr version(std::string_view number) const;
  [[nodiscard]] const std::string& name() const noexcept { return admission_.model; }
  [[nodiscard]] const VersionSet& versions() const noexcept { return versions_; }
  [[nodiscard]] ModelStatistics statistics() const { return admission_.statistics(); }
  // By +1 or -1.
  void count_sockets(int change);

  // These are for one thread at a time, which must not be one that answers jobs.
  void load(const ModelSource& source) { versions_.load(source); }
  // Finishes what was accepted, and drops all versions and sequences.
  void unload();
  void release_drained_versions();

 private:
  AdmissionControl admission_;
  VersionSet versions_;
  std::optional<StateStore> store_;  // The loading thread's own connection.
  RequestBatcher requests_;
  SequenceBatcher sequences_;
};

}  // namespace rondel::serve
