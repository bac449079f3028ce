#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/serve/model_files.h"
#include "tools/serve/model_version.h"

namespace rondel::serve {

// The versions of one model. The active ones take new requests. One that has been replaced is
// draining: it only continues the sequences that began on it.
class VersionSet {
 public:
  // Why the latest load did not succeed.
  struct Failure {
    std::string version;  // Empty if the cause is not in one version.
    std::string reason;
  };

  VersionSet(std::string model, const Options& options)
      : model_(std::move(model)), options_(options) {}

  // These six are quick, and for any thread.
  // An active version, or null. An empty number stands for the highest.
  [[nodiscard]] VersionPtr find(std::string_view number) const;
  [[nodiscard]] std::vector<VersionPtr> active() const;  // In rising order.
  [[nodiscard]] std::vector<VersionPtr> draining() const;
  // Active or draining, newest first. A file that was replaced leaves two of one number.
  [[nodiscard]] std::vector<VersionPtr> loaded_with(std::string_view number) const;
  [[nodiscard]] std::optional<Failure> failure() const;
  // All that the model's folder held at the latest load, highest first.
  [[nodiscard]] std::vector<std::string> numbers_in_folder() const;

  // The versions of this number that a stored sequence may have begun on, newest first. Another
  // replica may have begun it on one that is not loaded here, which is then loaded as a draining
  // one. Throws Refusal if that fails.
  [[nodiscard]] std::vector<VersionPtr> find_or_load(const std::string& number);

  // The rest are for one thread at a time.
  // Loads and warms all the versions that the model's policy chooses, and then makes them the
  // active ones. If any fails it throws Error, and the active ones stay as they were.
  void load(const ModelSource& source);
  void unload();
  // Unloads each draining version that nothing holds, unless is_needed() says that it must stay.
  void release_drained(const std::function<bool(const ModelVersion&)>& is_needed);

 private:
  [[nodiscard]] VersionPtr load_version(const ModelFiles& files, std::uint64_t number) const;
  void activate(std::vector<VersionPtr> versions, const ModelSource& source,
                const ModelFiles& files);

  const std::string model_;
  const Options& options_;
  mutable std::mutex mutex_;
  std::vector<VersionPtr> active_;
  std::vector<VersionPtr> draining_;
  std::optional<Failure> failure_;
  ModelSource source_;
  std::vector<std::string> numbers_in_folder_;
};

}  // namespace rondel::serve
