#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "tools/serve/model_files.h"
#include "tools/serve/served_model.h"

namespace rondel::serve {

// The models that are loaded, and those that could be.
class Repository {
 public:
  struct Entry {
    std::string name;
    std::string version;
    std::string state;  // READY, UNLOADING or UNAVAILABLE.
    std::string reason{};
  };

  // Loads every model that it can. Throws Error if it is left with nothing to serve.
  explicit Repository(const Options& options);

  // These two are quick, and for any thread. A model that is found may have no version loaded.
  [[nodiscard]] ServedModel& find(std::string_view name) const;  // Throws Refusal.
  [[nodiscard]] std::vector<ServedModel*> models() const;

  // The rest read files or wait, and are for one thread at a time.
  [[nodiscard]] std::vector<Entry> index(bool only_ready) const;
  // At a client's request. The name is only ever compared with those that the folders hold.
  void load(const std::string& name, bool has_overrides);
  void unload(const std::string& name);
  // Loads what is new or changed, and unloads what has gone. Failures are logged.
  void refresh();
  void release_drained_versions() const;

 private:
  void require_permission() const;
  void load_all(const ModelSources& sources);
  [[nodiscard]] ServedModel* lookup(std::string_view name) const;
  [[nodiscard]] ServedModel& find_or_add(const std::string& name);

  const Options& options_;
  mutable std::mutex mutex_;
  std::map<std::string, std::unique_ptr<ServedModel>, std::less<>> models_;
};

}  // namespace rondel::serve
