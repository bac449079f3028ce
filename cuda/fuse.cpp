#include "cuda/fuse.h"

#include <algorithm>
#include <optional>

namespace rondel::cuda {
namespace {

bool takes_operand(const Term& term) {
  return term.kind == Term::Kind::kLoad || term.kind == Term::Kind::kStore;
}

bool writes_buffer(const Instruction& instruction, int buffer) {
  return buffer != kNoBuffer && std::ranges::any_of(instruction.uses, [&](const Use& use) {
           return use.operand.is_written && use.place.buffer == buffer;
         });
}

// Whether element i of a map is element i of the buffer's row at this step.
bool is_in_line(const Use& use) {
  const Walk& walk = use.operand.walk;
  return use.place.offset_bytes == 0 && !use.place.previous_step && walk.first == 0 &&
         walk.axes == 1 && walk.strides[0] == 1;
}

// The value that a map stores in line where `load` reads in line.
std::optional<std::uint8_t> value_stored_for(const Instruction& map, const Use& load) {
  auto use = map.uses.begin();
  for (const Term& term : map.terms) {
    if (!takes_operand(term)) continue;
    const Use& own = *use++;
    if (term.kind == Term::Kind::kStore && own.place.buffer == load.place.buffer &&
        own.operand.holds_bytes == load.operand.holds_bytes && is_in_line(own) &&
        is_in_line(load)) {
      return term.values[0];
    }
  }
  return std::nullopt;
}

// Both maps as one, unless an element of `next` needs what another thread does in `run`.
std::optional<Instruction> joined_maps(const Instruction& run, const Instruction& next, Pace pace) {
  if (run.op.kind != Op::Kind::kMap || next.op.kind != Op::Kind::kMap ||
      run.op.map.count != next.op.map.count) {
    return std::nullopt;
  }
  Instruction both = run;
  int values = static_cast<int>(std::ranges::count_if(
      run.terms, [](const Term& term) { return term.kind != Term::Kind::kStore; }));
  std::vector<std::uint8_t> renamed;
  auto use = next.uses.begin();
  for (Term term : next.terms) {
    if (takes_operand(term)) {
      const Use& own = *use++;
      const bool is_earlier_row = own.place.previous_step && pace == Pace::kStepwise;
      if (writes_buffer(run, own.place.buffer) && !is_earlier_row) {
        const auto stored = value_stored_for(run, own);
        if (term.kind == Term::Kind::kStore || !stored) return std::nullopt;
        renamed.push_back(*stored);
        continue;
      }
      both.uses.push_back(own);
    }
    if (term.kind != Term::Kind::kLoad) {
      for (std::uint8_t& value : term.values) value = renamed[value];
    }
    if (term.kind != Term::Kind::kStore) renamed.push_back(static_cast<std::uint8_t>(values++));
    both.terms.push_back(term);
  }
  if (values > Term::kMaxValues || both.uses.size() > Launch::kOperands ||
      both.terms.size() > Launch::kTerms) {
    return std::nullopt;
  }
  return both;
}

bool has_room(const Command& command, const Instruction& next, Pace pace) {
  std::size_t uses = next.uses.size();
  std::size_t terms = next.terms.size();
  for (const Instruction& earlier : command.instructions) {
    uses += earlier.uses.size();
    terms += earlier.terms.size();
    // Hoisted steps are in different thread blocks, which no barrier orders.
    const auto needs_another_step = [&](const Use& use) {
      return use.place.previous_step && writes_buffer(earlier, use.place.buffer);
    };
    if (pace == Pace::kHoisted && std::ranges::any_of(next.uses, needs_another_step)) return false;
  }
  return command.instructions.size() < Launch::kOps && uses <= Launch::kOperands &&
         terms <= Launch::kTerms;
}

}  // namespace

std::vector<Instruction> fuse_maps(std::vector<Instruction> instructions, Pace pace) {
  std::vector<Instruction> fused;
  for (Instruction& next : instructions) {
    if (auto both = fused.empty() ? std::nullopt : joined_maps(fused.back(), next, pace)) {
      fused.back() = std::move(*both);
    } else {
      fused.push_back(std::move(next));
    }
  }
  return fused;
}

void mark_reads(const std::vector<Instruction>& instructions, std::vector<bool>& is_read) {
  for (const Instruction& instruction : instructions) {
    for (const Use& use : instruction.uses) {
      if (!use.operand.is_written && use.place.buffer != kNoBuffer)
        is_read[use.place.buffer] = true;
    }
  }
}

void drop_unread_stores(std::vector<Instruction>& instructions, const std::vector<bool>& is_read) {
  const auto is_wasted = [&](const Use& use) {
    return use.operand.is_written && use.place.buffer != kNoBuffer && !is_read[use.place.buffer];
  };
  for (Instruction& map : instructions) {
    if (map.op.kind != Op::Kind::kMap) continue;
    std::vector<Term> kept;
    auto use = map.uses.begin();
    for (const Term& term : map.terms) {
      if (!takes_operand(term) || !is_wasted(*use++)) kept.push_back(term);
    }
    map.terms = std::move(kept);
    std::erase_if(map.uses, is_wasted);
  }
  std::erase_if(instructions, [](const Instruction& instruction) {
    return std::ranges::none_of(instruction.uses,
                                [](const Use& u) { return u.operand.is_written; });
  });
}

std::vector<Command> pack_commands(std::vector<Instruction> instructions, Pace pace,
                                   const Thresholds& thresholds) {
  std::vector<Command> commands;
  for (Instruction& next : instructions) {
    const bool is_small = !next.by_library && next.work() <= thresholds.one_block_work;
    if (!is_small || commands.empty() || !commands.back().in_one_block ||
        !has_room(commands.back(), next, pace)) {
      commands.push_back({{}, is_small});
    }
    commands.back().instructions.push_back(std::move(next));
  }
  return commands;
}

}  // namespace rondel::cuda
