#include "tools/serve/served_model.h"

#include <algorithm>

namespace rondel::serve {
namespace {

template <class Map>
Map for_inputs_of(const Session& session, Map entries) {
  std::erase_if(entries, [&](const auto& entry) {
    return std::ranges::count(session.get_inputs(), entry.first, &TensorInfo::name) == 0;
  });
  return entries;
}

TensorDescription description_of(const TensorInfo& info) {
  TensorDescription description{info.name, info.dtype, {}};
  for (const Dimension& dimension : info.shape.value_or(std::vector<Dimension>(1)))
    description.shape.push_back(dimension.extent.value_or(-1));
  return description;
}

std::string summary_of(const Stream& stream) {
  std::string summary = stream.states().empty() ? "sequences along" : "sequences with";
  for (const auto& [input, output] : stream.states())
    summary += fmt::format(" {} from {},", cite(input), cite(output));
  for (const auto& [name, axis] : stream.time_axes())
    summary += fmt::format(" axis {} of {},", axis, cite(name));
  summary.pop_back();
  return summary;
}

}  // namespace

ServedModel::ServedModel(const std::string& name, const std::string& version, Session session,
                         const Options& options)
    : session_(std::move(session)), ledger_(name, version, options) {
  const StatePairs pairs = for_inputs_of(session_, options.states);
  const TimeAxes axes = for_inputs_of(session_, options.time_axes);
  std::optional<Stream> fresh;
  try {
    fresh = !pairs.empty()                             ? session_.stream(pairs)
            : !axes.empty() || options.whole_sequences ? session_.stream_along(axes)
                                                       : session_.stream();
    states_ = fresh->states();
    summary_ = summary_of(*fresh);
  } catch (const Error& error) {
    if (!pairs.empty() || !axes.empty()) throw;
    summary_ = fmt::format("no sequences: {}", error.what());
  }
  for (const TensorInfo& input : session_.get_inputs()) {
    if (!states_.contains(input.name)) inputs_.push_back(description_of(input));
  }
  for (const TensorInfo& output : session_.get_outputs()) {
    all_outputs_.push_back(description_of(output));
    if (std::ranges::count(states_, output.name, &StatePairs::value_type::second) == 0)
      outputs_.push_back(all_outputs_.back());
  }
  if (fresh) batcher_ = std::make_unique<Batcher>(std::move(*fresh), ledger_, options);
}

bool ServedModel::needs_stream(const protocol::InferRequest& request) const {
  if (!request.sequence.empty()) {
    if (batcher_) return true;
    throw Refusal(Status::kBadRequest, "model {} takes {}", cite(name()), summary_);
  }
  if (request.starts || request.ends || request.chunk) {
    throw Refusal(Status::kBadRequest,
                  "sequence_start, sequence_end and chunk_number need a sequence_id that is not 0 "
                  "or empty");
  }
  // Only a stream knows what the states start as.
  return !states_.empty() && std::ranges::none_of(states_, [&](const auto& pair) {
    return request.inputs.contains(pair.first);
  });
}

// Fills in what a request may leave out, and checks what would otherwise fail after the push.
void ServedModel::complete(protocol::InferRequest& request, bool on_stream) const {
  if (on_stream && request.sequence.empty()) request.starts = request.ends = true;
  // Triton has no scalars, so its clients send one as [1] or [1, 1].
  for (const TensorDescription& input : inputs_) {
    const auto fed = input.shape.empty() ? request.inputs.find(input.name) : request.inputs.end();
    if (fed != request.inputs.end() && !fed->second.shape().empty() &&
        type_of(fed->second).elements() == 1) {
      fed->second = fed->second.view({});
    }
  }
  const std::vector<TensorDescription>& offered = on_stream ? outputs_ : all_outputs_;
  std::vector<protocol::WantedOutput>& wanted = request.outputs;
  for (auto output = wanted.begin(); output != wanted.end(); ++output) {
    const std::string& own = output->name;
    if (std::ranges::count(wanted.begin(), output, own, &protocol::WantedOutput::name) > 0)
      throw Refusal(Status::kBadRequest, "the output {} is asked for twice", cite(own));
    if (std::ranges::count(offered, own, &TensorDescription::name) > 0) continue;
    std::string names;
    for (const TensorDescription& other : offered)
      names += (names.empty() ? "" : ", ") + cite(other.name);
    throw Refusal(Status::kBadRequest, "expected an output of {}, got {}", names, cite(own));
  }
  if (!wanted.empty()) return;
  for (const TensorDescription& output : offered)
    wanted.push_back({output.name, request.binary_by_default});
}

void ServedModel::submit(JobPtr job) {
  bool on_stream = false;
  try {
    on_stream = needs_stream(job->request);
    complete(job->request, on_stream);
    ledger_.admit(*job);
  } catch (const Refusal& refusal) {
    ledger_.count([&](Statistics& own) { own.failure.add(Clock::now() - job->arrived); });
    return job->refuse(refusal);
  }
  on_stream ? batcher_->submit(std::move(job)) : run_alone(std::move(job));
}

// On the session's own threads, so that a long run holds up no sequence.
void ServedModel::run_alone(JobPtr job) {
  RunOptions options;
  if (job->request.timeout) options.deadline = job->arrived + *job->request.timeout;
  job->started = Clock::now();
  NamedTensors feeds = std::move(job->request.inputs);
  // A copy of the callback may outlive the call, and the job must not outlive its server.
  const auto done = [this, held = job.release()](const std::exception_ptr& error,
                                                 std::vector<Tensor> results) {
    JobPtr own(held);
    NamedTensors outputs;
    try {
      if (error) std::rethrow_exception(error);
      for (std::size_t i = 0; i < results.size(); ++i)
        outputs.emplace(all_outputs_[i].name, std::move(results[i]));
    } catch (const std::exception& cause) {
      return ledger_.refuse(std::move(own), protocol::refusal_for(cause));
    }
    ledger_.count([](Statistics& statistics) { ++statistics.batches; });
    ledger_.answer(std::move(own), outputs);
  };
  try {
    session_.run_async(std::move(feeds), done, std::move(options));
  } catch (const std::exception&) {
    done(std::current_exception(), {});
  }
}

}  // namespace rondel::serve
