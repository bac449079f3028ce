#include "rondel/stream.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/fail.h"
#include "base/string_elements.h"
#include "session/stream_core.h"
#include "session/watch.h"

namespace rondel {
namespace {

using runtime::StreamCore;
using runtime::StreamState;
using runtime::Workspace;

// A strided convolution keeps a varying number of samples, and each number needs a plan.
constexpr std::size_t kMaxPreparedPushes = 256;

template <class Work>
auto with_workspace(StreamCore& core, const Work& work) {
  return core.reserved ? work(core.reserved->workspace) : work(*core.engine->lease_workspace());
}

// Pushes the same feeds to `trial` until its states have shapes that they had before.
void rehearse(const StreamCore& core, StreamState trial, Workspace& workspace,
              std::span<const InputBuffer> feeds, StreamState& real) {
  std::vector<std::vector<TensorType>> seen;
  do {
    if (seen.size() == kMaxPreparedPushes) {
      fail(ErrorCode::kLimitExceeded,
           "with feeds of these shapes the state takes more than {} shapes; push longer chunks, or "
           "a multiple of the model's stride",
           kMaxPreparedPushes);
    }
    if (trial.types()) seen.push_back(*trial.types());
    core.bind(workspace, feeds);
    const auto cached = trial.attach(core.spec, workspace, nullptr);
    workspace.clear_results(*cached->plan);
    workspace.run(*cached->plan, nullptr);
    trial.advance(core.spec, cached->states, workspace.results);
    real.reserve(cached->states);
  } while (std::ranges::count(seen, *trial.types()) == 0);
}

}  // namespace

Stream::Stream(std::unique_ptr<StreamCore> core) noexcept : core_(std::move(core)) {}
Stream::Stream(const Stream& other)
    : core_(std::make_unique<StreamCore>(other.core_->engine, other.core_->spec)) {
  core_->state = other.core_->state;
}
Stream& Stream::operator=(const Stream& other) {
  if (this != &other) *this = Stream(other);
  return *this;
}
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

NamedTensors Stream::push(const NamedTensors& feeds, const RunOptions& options) {
  const runtime::Watch watch(options);
  StreamCore& core = *core_;
  return with_workspace(core, [&](Workspace& workspace) {
    core.bind(workspace, workspace.view(feeds));
    const auto cached = core.state.attach(core.spec, workspace, watch.context());
    NamedTensors outputs = core.new_outputs(workspace, *cached->plan);
    workspace.run(*cached->plan, watch.context());
    own_all_strings(outputs);
    core.state.advance(core.spec, cached->states, workspace.results);
    return outputs;
  });
}

std::map<std::string, TensorType> Stream::prepare(std::span<const InputBuffer> feeds) {
  StreamCore& core = *core_;
  if (!core.reserved) {
    core.reserved = std::make_unique<StreamCore::Reserved>(
        StreamCore::Reserved{Workspace(*core.engine, 4 * kMaxPreparedPushes)});
  }
  core.reserved->restored = core.state.types();
  Workspace& workspace = core.reserved->workspace;
  // From the start as well, for the pushes after a reset.
  rehearse(core, {}, workspace, feeds, core.state);
  if (core.state.types()) rehearse(core, core.state, workspace, feeds, core.state);
  core.bind(workspace, feeds);
  const auto cached = core.state.attach(core.spec, workspace, nullptr);
  std::map<std::string, TensorType> types;
  for (const int output : core.spec.visible_outputs)
    types[core.spec.model.outputs[output].name] = cached->plan->output_types[output];
  return types;
}

void Stream::push_into(std::span<const InputBuffer> feeds, std::span<const OutputBuffer> outputs) {
  StreamCore& core = *core_;
  const auto place_of = [&](const OutputBuffer& output) {
    return ir::index_of(core.spec.model.outputs, output.name, "output");
  };
  with_workspace(core, [&](Workspace& workspace) {
    core.bind(workspace, feeds);
    const auto cached = core.state.attach(core.spec, workspace, nullptr);
    const runtime::Plan& plan = *cached->plan;
    for (const OutputBuffer& output : outputs) {
      if (const TensorType& type = plan.output_types[place_of(output)];
          !runtime::has_type(output, type)) {
        fail(ErrorCode::kInvalidArgument, "output {}: expected a buffer of {}, got {}",
             quote(output.name), to_string(type), to_string(runtime::type_of_buffer(output)));
      }
      runtime::check_address({output.name, output.dtype, output.shape, output.data}, "output");
    }
    // By way of the workspace, so that a failure writes nothing and a buffer may be a feed too.
    workspace.clear_results(plan);
    workspace.run(plan, nullptr);
    core.state.advance(core.spec, cached->states, workspace.results);
    for (const OutputBuffer& output : outputs) {
      const int place = place_of(output);
      std::copy_n(workspace.results[place], plan.output_types[place].bytes(),
                  static_cast<std::byte*>(output.data));
    }
  });
}

void Stream::reset() noexcept { core_->state.reset(); }

std::vector<std::byte> Stream::snapshot() const {
  return runtime::write_snapshot({core_->engine->fingerprint(), core_->state.entries(core_->spec)});
}

void Stream::restore(std::span<const std::byte> snapshot) {
  const runtime::Snapshot read = runtime::read_snapshot(snapshot);
  if (const std::uint64_t own = core_->engine->fingerprint(); read.fingerprint != own) {
    fail(ErrorCode::kInvalidSnapshot,
         "cannot restore the snapshot: it is of another model: expected fingerprint {:016x}, got "
         "{:016x}",
         own, read.fingerprint);
  }
  const StreamState restored = StreamState::from(read, core_->spec);
  core_->state = restored;  // A copy, which keeps the room that prepare() made.
  if (core_->reserved) core_->reserved->restored = restored.types();
}

NamedTensors Stream::get_state() const {
  NamedTensors values;
  for (const auto& [input, output, value] : core_->state.entries(core_->spec))
    values.emplace(input, Tensor::copy_bytes(value.dtype(), value.shape(), value.bytes()));
  return values;
}

void Stream::set_state(const NamedTensors& values) {
  runtime::Snapshot made{core_->engine->fingerprint(), {}};
  for (const auto& [input, output] : states()) {
    const auto found = values.find(input);
    if (found == values.end()) fail(ErrorCode::kInvalidInput, "state {} is missing", quote(input));
    made.states.push_back({input, output, found->second});
  }
  if (values.size() != states().size())
    fail(ErrorCode::kInvalidInput, "expected {} states, got {}", states().size(), values.size());
  restore(runtime::write_snapshot(made));
}

const StatePairs& Stream::states() const noexcept { return core_->spec.named_pairs; }
const TimeAxes& Stream::time_axes() const noexcept { return core_->spec.time_axes; }

}  // namespace rondel
