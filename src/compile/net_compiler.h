#pragma once

#include <map>
#include <memory>
#include <vector>

#include "base/fork.h"
#include "compile/program.h"

namespace rondel::runtime {

// Makes a step net's Program for any lengths that pass its plan's guards. It schedules the net once
// for each power of two of those lengths, and for other lengths compiles again only the kernels
// that depend on them. Safe to call from many threads.
class NetCompiler {
 public:
  NetCompiler(std::shared_ptr<const ir::StepNet> net, const ops::Target& target,
              const Preferences& preferences);

  // Throws Error, naming the node, if a tensor would be over a limit.
  [[nodiscard]] Program bind(const Binding& binding) const;

 private:
  // The net as it was scheduled for the first lengths that came, of some powers of two.
  struct Prototype {
    Shape lengths;
    Index steps;
    std::shared_ptr<const ScheduledNet> scheduled;
    std::shared_ptr<const Layout> layout;
    // For a net of one step: the layout that other lengths use if it has room for them.
    std::shared_ptr<const Layout> roomy_layout;
  };

  [[nodiscard]] bool is_near(const Prototype& prototype, const Binding& binding,
                             Index steps) const noexcept;
  [[nodiscard]] Program make_prototype(const Binding& binding, Index steps) const;
  [[nodiscard]] FlatOp compile(const ir::Node& node, const Binding& binding) const;
  [[nodiscard]] SymbolSet symbols_of(const ir::Node& node) const;
  // Null if a fused kernel depends on the symbols that have changed.
  [[nodiscard]] std::shared_ptr<const Program::Replacements> recompile(
      const FlatNet& flat, SymbolSet changed, const Binding& binding) const;
  [[nodiscard]] bool has_room(const Layout& layout, const FlatNet& flat,
                              const Program::Replacements& ops, const Binding& binding) const;
  // What depends on lengths gets `spare` times the room that it needs, and no less than `least`.
  [[nodiscard]] std::shared_ptr<const Layout> lay_out(const ScheduledNet& scheduled,
                                                      const Program::Replacements& ops,
                                                      const Binding& binding, Index spare,
                                                      const Sizes* least) const;
  void check_sizes(const Binding& binding) const;

  std::shared_ptr<const ir::StepNet> net_;
  ops::Target target_;
  Preferences preferences_;
  std::map<const ir::Node*, std::vector<std::unique_ptr<NetCompiler>>> inner_;
  SymbolSet symbols_ = 0;                                       // Of the body, at any depth.
  std::vector<std::pair<const ir::Node*, ir::ValueId>> sized_;  // The results that depend on those.
  mutable Mutex mutex_;
  mutable std::vector<std::shared_ptr<Prototype>> prototypes_;  // The most recently used first.
};

}  // namespace rondel::runtime
