#include "tools/serve/model_version.h"

#include <algorithm>
#include <utility>

#include "tools/serve/job.h"

namespace rondel::serve {
namespace {

// The library plans larger batches as tiles of this many streams at most.
constexpr std::int64_t kLargestWarmBatch = 32;
// A large model gains little from batches, so planning them must not hold up its deploy for longer.
constexpr Seconds kWarmBatchesTime{0.5};
constexpr Seconds kWarmGuessTime{10};
constexpr std::size_t kMaxSampleBytes = 1 << 20;

template <class Map>
Map for_inputs_of(const Session& session, Map entries) {
  std::erase_if(entries, [&](const auto& entry) {
    return std::ranges::count(session.get_inputs(), entry.first, &TensorInfo::name) == 0;
  });
  return entries;
}

std::string summary_of(const Stream& stream) {
  if (stream.states().empty() && stream.time_axes().empty()) return "sequences without state";
  std::string summary = stream.states().empty() ? "sequences along" : "sequences with";
  for (const auto& [input, output] : stream.states())
    summary += fmt::format(" {} from {},", cite(input), cite(output));
  for (const auto& [name, axis] : stream.time_axes())
    summary += fmt::format(" axis {} of {},", axis, cite(name));
  summary.pop_back();
  return summary;
}

// A configuration says which inputs clients send, and Triton carries nothing that it does not name.
// So pairs are inferred only among the inputs that it leaves out, and a time axis never is.
std::optional<Stream> infer_beside_config(const Session& session, const ModelConfig& config) {
  const auto is_listed = [&](const TensorInfo& input) {
    return is_configured_input(config, input.name);
  };
  if (std::ranges::all_of(session.get_inputs(), is_listed)) return std::nullopt;
  try {
    StatePairs pairs = session.stream().states();
    std::erase_if(pairs, [&](const auto& pair) { return is_configured_input(config, pair.first); });
    return pairs.empty() ? std::nullopt : std::optional(session.stream(pairs));
  } catch (const Error&) {
    return std::nullopt;  // Clients then send every input, as they would to Triton.
  }
}

}  // namespace

ModelVersion::ModelVersion(std::string number, const std::filesystem::path& file,
                           ModelConfig config, const Options& options)
    : options_(options),
      number_(std::move(number)),
      config_(std::move(config)),
      session_(file, options.session),
      stateless_(session_.stateless_stream()),
      start_(open_stream()),
      signature_(session_, config_, start_ ? start_->states() : StatePairs{},
                 start_ ? start_->time_axes() : TimeAxes{}),
      sequence_timeout_(options.sequence_timeout) {
  if (const std::uint64_t idle =
          config_.fields.sequence_batching().max_sequence_idle_microseconds())
    sequence_timeout_ = std::min(Seconds(static_cast<double>(idle) / 1e6), kLongestTimeout);
  if (!start_) return;
  for (const auto& [input, output] : start_->states()) {
    if (std::ranges::count(signature_.outputs(), output, &TensorDescription::name) > 0)
      offered_states_.emplace(input, output);
  }
}

std::optional<Stream> ModelVersion::open_stream() {
  StatePairs pairs = for_inputs_of(session_, options_.states);
  const TimeAxes axes = for_inputs_of(session_, options_.time_axes);
  for (const triton::State& state : config_.fields.sequence_batching().state()) {
    const auto& named = pairs.emplace(state.input_name(), state.output_name()).first->second;
    if (named != state.output_name()) {
      refuse_config("the state {} is fed by {}, but --state or another entry says {}",
                    cite(state.input_name()), cite(state.output_name()), cite(named));
    }
  }
  std::optional<Stream> stream;
  if (!pairs.empty()) {
    set_initial_state(stream.emplace(session_.stream(pairs)));
  } else if (!axes.empty()) {
    stream = session_.stream_along(axes);
  } else if (config_.exists()) {
    if (!options_.whole_sequences) stream = infer_beside_config(session_, config_);
    if (!stream && config_.fields.has_sequence_batching()) stream = stateless_;
    summary_ = "no sequences: its config.pbtxt has no sequence_batching";
  } else {
    try {
      stream = options_.whole_sequences ? session_.stream_along({}) : session_.stream();
    } catch (const Error& error) {
      summary_ = fmt::format("no sequences: {}", error.what());
    }
  }
  if (stream) summary_ = summary_of(*stream);
  return stream;
}

void ModelVersion::set_initial_state(Stream& stream) const {
  const auto& states = config_.fields.sequence_batching().state();
  const auto has_initial = [](const triton::State& state) {
    return !state.initial_state().empty();
  };
  const auto has_fixed_type = [](const triton::State& state) {
    const auto& dims = state.dims();
    return state.data_type() != triton::TYPE_INVALID && !dims.empty() &&
           std::count(dims.begin(), dims.end(), -1) == 0;
  };
  // Where the configuration leaves the zeros' shapes open, the stream finds them from the model.
  if (std::none_of(states.begin(), states.end(), has_initial) &&
      std::count_if(states.begin(), states.end(), has_fixed_type) < std::ssize(stream.states())) {
    return;
  }
  NamedTensors values;
  for (const triton::State& state : states) {
    triton::Data data;
    if (state.initial_state().empty()) {
      data.set_data_type(state.data_type());
      *data.mutable_dims() = state.dims();
      data.set_zero_data(true);
    } else {
      data = state.initial_state(0);
    }
    if (state.initial_state_size() > 1 || data.random_data())
      refuse_config("state {}: expected one initial_state, of zeros or from a file",
                    cite(state.input_name()));
    values[state.input_name()] =
        config_.tensor_from(data, "initial_state", options_.session.limits.max_tensor_bytes);
  }
  try {
    stream.set_state(values);
  } catch (const Error& error) {
    refuse_config("a state's data_type, dims or initial_state do not fit the model: {}",
                  error.what());
  }
}

ModelVersion::Sample ModelVersion::sample_from(const triton::Warmup& warmup) const {
  protocol::InferRequest request;
  for (const triton::Warmup::Input& input : warmup.inputs()) {
    request.inputs[input.key()] =
        config_.tensor_from(input.value(), "warmup", options_.session.limits.max_tensor_bytes);
  }
  const bool is_stateful = config_.fields.has_sequence_batching();
  if (is_stateful) {
    for (const auto& pair : start_->states()) request.inputs.erase(pair.first);
    request.sequence = "1";
    request.starts = true;
  }
  const bool uses_state = is_stateful || starts_from_state(request);
  return {signature_.take_feeds(request), uses_state};
}

void ModelVersion::warm_up(const ModelVersion* previous) {
  for (const triton::Warmup& warmup : config_.fields.model_warmup()) {
    try {
      const Sample sample = sample_from(warmup);
      (void)Stream(sample.uses_state ? start() : stateless_).push(sample.feeds);
      plan_batches(sample);
    } catch (const std::exception& error) {
      refuse_config("model_warmup {}: {}", cite(warmup.name()), error.what());
    }
  }
  if (previous == nullptr || !previous->has_sample_) return;
  const std::lock_guard lock(previous->mutex_);
  plan_batches(*previous->sample_);
}

// A failure is not the version's fault: its inputs may differ from the previous version's.
void ModelVersion::plan_batches(const Sample& sample) const {
  if (sample.uses_state && !start_) return;
  const Clock::time_point began = Clock::now();
  const RunOptions limit{.deadline = began + ticks(kWarmGuessTime)};
  try {
    for (std::int64_t count = 1; count <= std::min(kLargestWarmBatch, options_.max_batch) &&
                                 Clock::now() - began < kWarmBatchesTime;
         ++count) {
      std::vector<Stream> streams(count, sample.uses_state ? *start_ : stateless_);
      std::vector<Stream*> pointers(count);
      std::ranges::transform(streams, pointers.begin(), [](Stream& stream) { return &stream; });
      // A sequence's first push may have a plan of its own.
      for (int push = 0; push < (sample.uses_state ? 2 : 1); ++push)
        (void)push_streams(pointers, std::vector(count, sample.feeds), limit);
    }
  } catch (const Error&) {
    return;
  }
}

void ModelVersion::note_feeds(const NamedTensors& feeds, bool uses_state) {
  if (has_sample_) return;
  std::size_t bytes = 0;
  for (const auto& feed : feeds) bytes += protocol::wire_size(feed.second);
  if (bytes > kMaxSampleBytes) return;
  const std::lock_guard lock(mutex_);
  sample_ = Sample{feeds, uses_state};
  has_sample_ = true;
}

bool ModelVersion::is_same_as(const ModelVersion& other) const {
  // The choice of versions changes none of their answers.
  const auto settings = [](triton::Config fields) {
    fields.clear_version_policy();
    return fields.SerializeAsString();
  };
  return number_ == other.number_ && session_.fingerprint() == other.session_.fingerprint() &&
         summary_ == other.summary_ && settings(config_.fields) == settings(other.config_.fields) &&
         (!start_ || start_->snapshot() == other.start_->snapshot());
}

const Stream& ModelVersion::start() const {
  if (!start_) throw Refusal(Status::kBadRequest, "the model takes {}", summary_);
  return *start_;
}

bool ModelVersion::starts_from_state(const protocol::InferRequest& request) const {
  if (request.starts || request.ends || request.chunk) {
    throw Refusal(Status::kBadRequest,
                  "sequence_start, sequence_end and chunk_number need a sequence_id that is not 0 "
                  "or empty");
  }
  if (config_.fields.has_sequence_batching()) {
    throw Refusal(Status::kBadRequest,
                  "the model's config.pbtxt has sequence_batching, so a request must specify a "
                  "sequence_id (correlation ID) that is not 0 or empty");
  }
  // Only a stream knows what the states start as.
  return start_ && !start_->states().empty() &&
         std::ranges::none_of(start_->states(), [&](const auto& pair) {
           return request.inputs.contains(pair.first);
         });
}

void ModelVersion::finish_outputs(const Stream& stream, NamedTensors& outputs) const {
  if (!offered_states_.empty() && !stream.states().empty()) {
    const NamedTensors state = stream.get_state();
    for (const auto& [input, output] : offered_states_) outputs[output] = state.at(input);
  }
  signature_.reshape_outputs(outputs);
}

}  // namespace rondel::serve
