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

using ModelPtr = std::shared_ptr<ServedModel>;

// The models that are loaded, and those that could be.
class Repository {
 public:
  struct Entry {
    std::string name;
    std::string version;
    bool is_ready = false;

    [[nodiscard]] const char* state() const { return is_ready ? "READY" : "UNAVAILABLE"; }
    [[nodiscard]] const char* reason() const { return is_ready ? "" : "unloaded"; }
  };

  // Loads every model. Throws Error if any fails.
  explicit Repository(const Options& options);

  // These two are quick, and for any thread. An empty version is any. Throws Refusal.
  [[nodiscard]] ModelPtr find(std::string_view name, std::string_view version) const;
  [[nodiscard]] std::vector<ModelPtr> loaded() const;

  // The rest read files or wait for requests to finish, and are for one thread at a time.
  [[nodiscard]] std::vector<Entry> index(bool only_ready) const;
  // At a client's request. The name is only ever compared with those that the folders hold.
  void load(const std::string& name, bool has_overrides);
  void unload(const std::string& name);
  // Loads what is new or changed, and unloads what has gone. Failures are logged.
  void refresh();

 private:
  void require_permission() const;
  void load_file(const std::string& name, const ModelFile& file);
  void replace(const std::string& name, const ModelPtr& model);
  [[nodiscard]] ModelPtr lookup(std::string_view name) const;

  const Options& options_;
  mutable std::mutex mutex_;
  std::map<std::string, ModelPtr, std::less<>> models_;
};

// A line on standard error.
void log(std::string_view line);

}  // namespace rondel::serve
