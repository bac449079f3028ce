#include "streaming/state_pairs.h"

#include <algorithm>
#include <cctype>
#include <functional>
#include <map>
#include <optional>

#include "base/fail.h"
#include "rondel/model.h"
#include "streaming/data_flow.h"

namespace rondel::runtime {
namespace {

// The strongest first.
enum class Evidence : std::uint8_t {
  kRecurrence,  // The output is the final state of the recurrence that the input starts.
  kWindow,      // It is the window that the input fills, shifted by newer items.
  kCellUpdate,  // The input is carried to it through a gate.
  kCellOutput,  // It is what a cell gives out, and the input goes into that cell.
  kAnyPath,     // Only names can tell a state from a second signal.
};

struct Candidate {
  int input;
  int output;
  Evidence evidence;
};

// What is left of "h_in", "h0", "next_h", "hN" or "cache_out_1" without the part that says which
// end it is.
std::string stem_of(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  for (const std::string_view affix : {"output", "input", "initial", "final", "present", "past",
                                       "prev", "next", "new", "out", "in"}) {
    if (name.starts_with(affix)) name.erase(0, affix.size());
    if (name.ends_with(affix)) name.erase(name.size() - affix.size());
    if (const auto inside = name.find(fmt::format("_{}_", affix)); inside != std::string::npos)
      name.erase(inside, affix.size() + 1);
  }
  std::erase_if(name, [](unsigned char c) { return std::isalnum(c) == 0; });
  if (name.size() > 1 && (name.back() == '0' || name.back() == 'n')) name.pop_back();
  return name;
}

class PairFinder {
 public:
  explicit PairFinder(const ir::Model& model) : model_(model), flow_(trace_data_flow(model.graph)) {
    for (int input = 0; input < std::ssize(model.inputs); ++input) {
      if (model.defaults[input]) continue;
      ++free_inputs_;
      for (int output = 0; output < std::ssize(model.outputs) && model.inputs[input].shape;
           ++output) {
        const auto evidence = ir::could_feed(model.outputs[output], model.inputs[input])
                                  ? evidence_for(input, output)
                                  : std::nullopt;
        if (evidence) candidates_.push_back({input, output, *evidence});
      }
    }
    const std::vector<Candidate> all = candidates_;
    std::erase_if(candidates_, [&](const Candidate& c) { return is_signal_to_result(c, all); });
  }

  InferredStates run() && {
    const std::vector<Candidate> all = candidates_;
    for (const Evidence evidence : {Evidence::kRecurrence, Evidence::kWindow, Evidence::kCellUpdate,
                                    Evidence::kCellOutput, Evidence::kAnyPath}) {
      claim_unrivalled(evidence, &PairFinder::has_one_name);
      if (evidence == Evidence::kAnyPath) break;
      claim_unrivalled(evidence, &PairFinder::has_one_type);
      claim_unrivalled(evidence, nullptr);
      // What is left of this kind is a tie, which weaker evidence may not break.
      const auto is_left = [&](const Candidate& c) { return c.evidence == evidence; };
      if (free_inputs_ > 1 && std::ranges::any_of(candidates_, is_left)) {
        std::erase_if(candidates_, std::not_fn(is_left));
        return {pairs_, describe(candidates_)};
      }
    }
    if (!pairs_.empty() && pairs_.size() == model_.outputs.size()) return {pairs_, describe(all)};
    // One input that is left is the signal, and one output the result.
    if (free_inputs_ <= 1 || model_.outputs.size() - pairs_.size() <= 1) return {pairs_, {}};
    std::erase_if(candidates_, [&](const Candidate& c) { return !has_one_type(c); });
    return {pairs_, describe(candidates_)};
  }

 private:
  using Test = bool (PairFinder::*)(const Candidate&) const;

  [[nodiscard]] std::optional<Evidence> evidence_for(int input, int output) const {
    const unsigned paths = flow_.inputs[input].to_outputs[output];
    if ((paths & kFinalState) != 0) return Evidence::kRecurrence;
    if (flow_.inputs[input].starts_recurrence) {
      const bool is_last_step = (paths & kEachStep) != 0 && has_one_type({input, output, {}});
      return is_last_step ? std::optional(Evidence::kCellOutput) : std::nullopt;
    }
    if ((paths & kWindowFront) != 0) return Evidence::kWindow;
    if ((paths & kUpdated) != 0) return Evidence::kCellUpdate;
    if ((paths & kWindowBack) != 0 || ((paths & kProjected) != 0 && flow_.is_cell_output[output]))
      return Evidence::kCellOutput;
    return paths != 0 ? std::optional(Evidence::kAnyPath) : std::nullopt;
  }

  // A mask on a signal looks like a cell's update. But nothing is computed from its result, and the
  // signal goes into the model's other states.
  [[nodiscard]] bool is_signal_to_result(const Candidate& own,
                                         const std::vector<Candidate>& all) const {
    if ((own.evidence != Evidence::kCellUpdate && own.evidence != Evidence::kAnyPath) ||
        !flow_.is_last[own.output])
      return false;
    const InputPaths& paths = flow_.inputs[own.input];
    return paths.feeds_recurrence || std::ranges::any_of(all, [&](const Candidate& other) {
             return other.input != own.input && other.output != own.output &&
                    other.evidence <= Evidence::kCellUpdate &&
                    (paths.to_outputs[other.output] & (kAnyPath | kUpdated)) == kAnyPath;
           });
  }

  [[nodiscard]] bool has_one_name(const Candidate& c) const {
    const std::string stem = stem_of(model_.inputs[c.input].name);
    return std::ranges::any_of(stem,
                               [](unsigned char letter) { return std::isalpha(letter) != 0; }) &&
           stem == stem_of(model_.outputs[c.output].name);
  }

  [[nodiscard]] bool has_one_type(const Candidate& c) const {
    return describe_type(model_.inputs[c.input]) == describe_type(model_.outputs[c.output]);
  }

  // Takes each candidate of that kind that passes the test, if no other that does shares an end.
  void claim_unrivalled(Evidence evidence, Test test) {
    std::vector<Candidate> passing = candidates_;
    std::erase_if(passing, [&](const Candidate& c) {
      return c.evidence != evidence || (test != nullptr && !(this->*test)(c));
    });
    for (const Candidate& own : passing) {
      const auto shares_an_end = [&](const Candidate& other) {
        return other.input == own.input || other.output == own.output;
      };
      // Only a recurrence or a window shows that a model has states and no signal.
      if (std::ranges::count_if(passing, shares_an_end) > 1 ||
          (free_inputs_ == 1 && evidence > Evidence::kWindow))
        continue;
      pairs_[model_.inputs[own.input].name] = model_.outputs[own.output].name;
      --free_inputs_;
      std::erase_if(candidates_, shares_an_end);
    }
  }

  [[nodiscard]] std::string describe(const std::vector<Candidate>& candidates) const {
    std::map<int, std::vector<std::string>> feeders;
    for (const Candidate& c : candidates) feeders[c.input].push_back(model_.outputs[c.output].name);
    std::string text;
    for (const auto& [input, outputs] : feeders)
      text += fmt::format("{}{} could be fed by {}", text.empty() ? "" : "; ",
                          quote(model_.inputs[input].name), quote_all(outputs));
    return text;
  }

  const ir::Model& model_;
  DataFlow flow_;
  std::vector<Candidate> candidates_;
  int free_inputs_ = 0;  // Those that must be fed and have no pair yet.
  StatePairs pairs_;
};

}  // namespace

InferredStates infer_states(const ir::Model& imported) { return PairFinder(imported).run(); }

}  // namespace rondel::runtime

std::map<std::string, std::string> rondel::Model::likely_states() const {
  return runtime::infer_states(contents()).pairs;
}
