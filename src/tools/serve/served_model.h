#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rondel/session.h"
#include "tools/serve/batcher.h"
#include "tools/serve/ledger.h"

namespace rondel::serve {

// As the protocol describes it: -1 stands for a free extent.
struct TensorDescription {
  std::string name;
  DType dtype;
  Shape shape;
};

// A loaded model, which takes requests from any thread and never makes that thread wait.
class ServedModel {
 public:
  // Throws Error if the options name states that do not fit. A model that merely cannot be streamed
  // is served without sequences.
  ServedModel(const std::string& name, const std::string& version, Session session,
              const Options& options);
  // Finishes what was accepted. So it must not run on a thread that answers jobs.
  ~ServedModel() { close(); }

  void submit(JobPtr job);
  // Finishes what was accepted, and refuses the rest.
  void close() { ledger_.close(); }

  [[nodiscard]] const std::string& name() const noexcept { return ledger_.model; }
  [[nodiscard]] const std::string& version() const noexcept { return ledger_.version; }
  [[nodiscard]] const Session& session() const noexcept { return session_; }
  [[nodiscard]] Statistics statistics() const { return ledger_.statistics(); }
  [[nodiscard]] bool takes_sequences() const noexcept { return batcher_ != nullptr; }
  // For people: how its sequences keep their state, or why it has none.
  [[nodiscard]] const std::string& summary() const noexcept { return summary_; }
  // Those that are not state.
  [[nodiscard]] const std::vector<TensorDescription>& inputs() const noexcept { return inputs_; }
  [[nodiscard]] const std::vector<TensorDescription>& outputs() const noexcept { return outputs_; }

 private:
  [[nodiscard]] bool needs_stream(const protocol::InferRequest& request) const;
  void complete(protocol::InferRequest& request, bool on_stream) const;
  void run_alone(JobPtr job);

  const Session session_;
  StatePairs states_;
  std::string summary_;
  std::vector<TensorDescription> inputs_;
  std::vector<TensorDescription> outputs_;
  std::vector<TensorDescription> all_outputs_;
  Ledger ledger_;
  std::unique_ptr<Batcher> batcher_;
};

}  // namespace rondel::serve
