#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rondel/backend.h"

namespace rondel {

struct RemoteOptions {
  // Servers of the Open Inference protocol, such as "http://10.0.0.7:8000". Calls take them in
  // turn, unless a node is annotated with `shard`: then each row goes to the one that its key
  // hashes to.
  std::vector<std::string> replicas{};
  // The name under which they serve the part.
  std::string model{};
  // For each call. Past it, the run fails with kTimedOut.
  std::chrono::duration<double> timeout{10};
  // The served model's names for the part's inputs and outputs, where they differ.
  std::map<std::string, std::string> names{};
  // Under `shard`, the axis of a tensor's rows, or none for an input that every replica gets whole.
  // The default is the annotation's axis, or else the last axis but one.
  std::map<std::string, std::optional<int>> batch_axes{};
  std::string token{};           // A bearer token.
  std::string authority_file{};  // For https, PEM certificates to trust in place of the system's.
};

// A back end whose part runs on other servers, and holds no thread meanwhile. Nothing is sent but
// the part's inputs, and nothing before the first run. Throws Error for unusable options, or if
// rondel was built without serving.
[[nodiscard]] std::shared_ptr<const Backend> remote_backend(const RemoteOptions& options);

}  // namespace rondel
