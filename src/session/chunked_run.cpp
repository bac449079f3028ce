#include "session/chunked_run.h"

#include <algorithm>
#include <bit>

#include "session/stream_state.h"

namespace rondel::runtime {
namespace {

// The choice goes by the model's values alone, so that neither threads nor earlier calls change a
// bit.
constexpr Index kMaxWholeBytes = 4 << 20;
constexpr Index kChunkBytes = 2 << 20;
constexpr Index kMinChunkLength = 64;

// A run of one axis of a dense tensor.
struct AxisRun {
  Index outer;
  Index row_bytes;
  Index item_bytes;

  AxisRun(const TensorType& type, Index axis)
      : outer(product(type.shape, 0, axis)),
        row_bytes(product(type.shape, axis, type.rank()) * type.element_bytes()),
        item_bytes(product(type.shape, axis + 1, type.rank()) * type.element_bytes()) {}
};

void copy_rows(const std::byte* from, Index from_stride, std::byte* to, Index to_stride, Index rows,
               Index bytes) {
  for (Index row = 0; row < rows; ++row)
    std::copy_n(from + row * from_stride, bytes, to + row * to_stride);
}

// The operands of the whole call, while its workspace serves the chunks.
struct WholeCall {
  Arguments arguments;
  std::vector<std::byte*> results;
};

class ChunkedRun {
 public:
  ChunkedRun(const StreamSpec& spec, const Plan& whole, const WholeCall& call)
      : spec_(spec), whole_(whole), call_(call), written_(whole.output_types.size()) {}

  // Returns false if the chunks did not add up to the call.
  bool run(Workspace& workspace, const ops::RunContext* context) && {
    const Index length = common_length();
    const auto chunk = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(
        length / ceil_div(whole_.largest_temporary_bytes, kChunkBytes))));
    if (chunk < kMinChunkLength) return false;
    for (Index begin = 0; begin < length;) {
      const Index end = length - begin < chunk + kMinChunkLength ? length : begin + chunk;
      cut_arguments({begin, end}, workspace);
      const auto cached = state_.attach(spec_, workspace, context);
      workspace.clear_results(*cached->plan);
      workspace.run(*cached->plan, context);
      if (!deliver(*cached->plan, workspace.results)) return false;
      state_.advance(spec_, cached->states, workspace.results);
      begin = end;
    }
    for (std::size_t i = 0; i < written_.size(); ++i) {
      if (const auto axis = time_axis(spec_.model.outputs[i]);
          axis && written_[i] != whole_.output_types[i].shape[*axis])
        return false;
    }
    return true;
  }

 private:
  [[nodiscard]] std::optional<Index> time_axis(const TensorInfo& info) const {
    const auto found = spec_.time_axes.find(info.name);
    return found == spec_.time_axes.end() ? std::nullopt : std::optional(found->second);
  }

  // 0 if the call is not of the kind that the proof covers.
  [[nodiscard]] Index common_length() const {
    std::optional<Index> length;
    for (std::size_t i = 0; i < call_.arguments.size(); ++i) {
      const std::optional<InputBuffer>& fed = call_.arguments[i];
      if (fed && spec_.model.defaults[i]) return 0;
      const auto axis = time_axis(spec_.model.inputs[i]);
      if (!fed || !axis) continue;
      if (length.value_or(fed->shape[*axis]) != fed->shape[*axis]) return 0;
      length = fed->shape[*axis];
    }
    return length.value_or(0);
  }

  void cut_arguments(Range items, Workspace& workspace) {
    workspace.arguments = call_.arguments;
    workspace.arguments.resize(spec_.model.inputs.size());
    pieces_.resize(call_.arguments.size());
    for (std::size_t i = 0; i < pieces_.size(); ++i) {
      const std::optional<InputBuffer>& fed = call_.arguments[i];
      const auto axis = time_axis(spec_.model.inputs[i]);
      if (!fed || !axis) continue;
      const TensorType type = type_of_buffer(*fed);
      const AxisRun run(type, *axis);
      if (const Shape shape = with_extent(type.shape, *axis, items.size());
          shape != pieces_[i].shape())
        pieces_[i] = Tensor(type.dtype, shape);
      const Index bytes = items.size() * run.item_bytes;
      copy_rows(static_cast<const std::byte*>(fed->data) + items.begin * run.item_bytes,
                run.row_bytes, pieces_[i].mutable_bytes().data(), bytes, run.outer, bytes);
      workspace.arguments[i] = buffer_of({}, pieces_[i]);
    }
  }

  bool deliver(const Plan& plan, std::span<std::byte* const> results) {
    for (std::size_t i = 0; i < written_.size(); ++i) {
      const TensorType& own = plan.output_types[i];
      const TensorType& all = whole_.output_types[i];
      const auto axis = time_axis(spec_.model.outputs[i]);
      if (!axis) {
        if (own != all) return false;
        if (call_.results[i] != nullptr) std::copy_n(results[i], own.bytes(), call_.results[i]);
        continue;
      }
      if (own.rank() != all.rank() ||
          with_extent(own.shape, *axis, all.shape[*axis]) != all.shape ||
          written_[i] + own.shape[*axis] > all.shape[*axis])
        return false;
      const AxisRun run(all, *axis);
      const Index bytes = own.shape[*axis] * run.item_bytes;
      if (call_.results[i] != nullptr)
        copy_rows(results[i], bytes, call_.results[i] + written_[i] * run.item_bytes, run.row_bytes,
                  run.outer, bytes);
      written_[i] += own.shape[*axis];
    }
    return true;
  }

  const StreamSpec& spec_;
  const Plan& whole_;
  const WholeCall& call_;
  Shape written_;  // For each output, its items so far.
  std::vector<Tensor> pieces_;
  StreamState state_;
};

}  // namespace

void run_in_bounded_memory(const Engine& engine, const Plan& plan, Workspace& workspace,
                           const ops::RunContext* context) {
  const bool is_long =
      plan.largest_temporary_bytes > kMaxWholeBytes && !engine.planner().preferences().accelerator;
  const StreamSpec* spec = is_long ? engine.stream_specs().for_sequences(engine) : nullptr;
  if (spec == nullptr || !spec->can_replace_a_call) return workspace.run(plan, context);
  const WholeCall call{workspace.arguments, workspace.results};
  try {
    if (ChunkedRun(*spec, plan, call).run(workspace, context)) return;
  } catch (const Error& error) {
    // The chunks may not suit the model's strides. Any fault of the inputs will show again.
    if (error.code() == ErrorCode::kCancelled || error.code() == ErrorCode::kTimedOut) throw;
  }
  workspace.arguments = call.arguments;
  workspace.results = call.results;
  workspace.run(plan, context);
}

}  // namespace rondel::runtime
