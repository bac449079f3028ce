// One frame of many streams in a call.
#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "base/fail.h"
#include "base/string_elements.h"
#include "primitives/cost.h"
#include "sched/gang.h"
#include "session/stream_core.h"
#include "session/watch.h"

namespace rondel {
namespace runtime {
namespace {

// A tile is the streams that share one run of a plan. With this many rows, products are bound by
// arithmetic rather than by reading the weights, and more would only leave the cache.
constexpr Index kLargestTile = 32;
// With fewer, it is better that threads divide the weights than that each reads them all.
constexpr Index kSmallestSharedTile = 4;

// Tiles come in 14 sizes, so any count of streams is served by a few plans, at the price of a few
// repeated rows.
Index tile_size_for(Index streams) {
  return streams <= 4 ? streams : round_up(streams, streams <= 16 ? 2 : 4);
}

// One stream's part in the call.
struct Push {
  StreamCore* core;
  Arguments arguments;
  std::shared_ptr<const CachedPlan> cached;
  std::vector<std::byte*> results;
};

// Streams whose pushes have one plan.
using Group = std::vector<Push*>;

// Gathers the pushes' arguments, repeating the last to fill the tile, and scatters the results.
void run_tile(const Engine& engine, const Plan& plan, Index size, std::span<Push* const> pushes,
              int threads, const ops::RunContext* context) {
  const auto workspace = engine.lease_workspace();
  workspace->arguments = pushes[0]->arguments;
  const auto bytes_of = [&](int input) {
    return type_of_buffer(*workspace->arguments[input]).bytes();
  };
  Index total_bytes = 0;
  for (const int input : plan.source->inputs)
    total_bytes += round_up(size * bytes_of(input), kCacheLineBytes);
  std::byte* rows = workspace->staging.reserve(total_bytes);
  for (const int input : plan.source->inputs) {
    const Index bytes = bytes_of(input);
    for (Index row = 0; row < size; ++row) {
      const Push& push = *pushes[std::min(row, std::ssize(pushes) - 1)];
      std::copy_n(static_cast<const std::byte*>(push.arguments[input]->data), bytes,
                  rows + row * bytes);
    }
    workspace->arguments[input]->data = rows;
    rows += round_up(size * bytes, kCacheLineBytes);
  }
  workspace->clear_results(plan);
  workspace->run(plan, context, threads);
  for (std::size_t output = 0; output < plan.output_types.size(); ++output) {
    const Index bytes = plan.output_types[output].bytes() / size;
    for (Index row = 0; row < std::ssize(pushes); ++row)
      std::copy_n(workspace->results[output] + row * bytes, bytes, pushes[row]->results[output]);
  }
}

// Each thread takes whole tiles, so the threads meet only once.
void run_group(const Engine& engine, const Group& group, Workspace& workspace,
               const ops::RunContext* context) {
  const Index count = std::ssize(group);
  const double push_ns = group[0]->cached->plan->program.arrangement().one_thread_ns;
  const int parts =
      ops::cost::parts_for(push_ns * static_cast<double>(count),
                           std::min<Index>(engine.target().threads, count / kSmallestSharedTile));
  const Index size = tile_size_for(ceil_div(count, round_up(ceil_div(count, kLargestTile), parts)));
  workspace.arguments = group[0]->arguments;
  const auto cached =
      size == 1 ? group[0]->cached
                : workspace.plan_for({&group[0]->core->spec, {}, size, parts > 1}, context);

  std::vector<std::exception_ptr> errors(parts);
  sched::run_parts(parts, [&](int part) {
    try {
      const Range share = share_of(count, part, parts, size);
      for (Index first = share.begin; first < share.end; first += size) {
        run_tile(engine, *cached->plan, size,
                 std::span(group).subspan(first, std::min(size, share.end - first)),
                 parts > 1 ? 1 : 0, context);
      }
    } catch (...) {
      errors[part] = std::current_exception();
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

void check_streams(std::span<Stream* const> streams, std::size_t feeds) {
  if (streams.size() != feeds) {
    fail(ErrorCode::kInvalidArgument, "expected feeds for each of {} streams, got {}",
         streams.size(), feeds);
  }
  std::unordered_set<const Stream*> seen;
  for (Stream* stream : streams) {
    const auto refuse = [index = seen.size()](const char* cause) {
      fail(ErrorCode::kInvalidArgument, "stream {} {}", index, cause);
    };
    if (stream == nullptr) refuse("is null");
    if (!seen.insert(stream).second) refuse("is in the call twice");
    if (StreamCore::of(*stream).engine != StreamCore::of(*streams[0]).engine)
      refuse("is of another session than stream 0");
  }
}

// The next states wait in `staging` until every stream has succeeded.
void place_states(std::vector<Push>& pushes, Arena& staging) {
  const auto for_each_state = [&](const auto& visit) {
    for (Push& push : pushes) {
      for (std::size_t i = 0; i < push.results.size(); ++i) {
        if (push.results[i] == nullptr)
          visit(push.results[i], push.cached->plan->output_types[i].bytes());
      }
    }
  };
  Index total_bytes = 0;
  for_each_state([&](std::byte* /*place*/, Index bytes) { total_bytes += bytes; });
  std::byte* next = staging.reserve(total_bytes);
  for_each_state(
      [&](std::byte*& place, Index bytes) { place = std::exchange(next, next + bytes); });
}

}  // namespace
}  // namespace runtime

std::vector<NamedTensors> push_streams(std::span<Stream* const> streams,
                                       std::span<const NamedTensors> feeds,
                                       const RunOptions& options) {
  using runtime::Push;
  runtime::check_streams(streams, feeds.size());
  const runtime::Watch watch(options);
  if (streams.empty()) return {};
  const runtime::Engine& engine = *runtime::StreamCore::of(*streams[0]).engine;
  const auto workspace = engine.lease_workspace();
  std::vector<NamedTensors> outputs;
  std::vector<Push> pushes;
  pushes.reserve(streams.size());  // The groups point into it.
  std::map<std::pair<const runtime::Plan*, const runtime::StreamSpec*>, runtime::Group> groups;
  for (std::size_t i = 0; i < streams.size(); ++i) {
    runtime::StreamCore& core = runtime::StreamCore::of(*streams[i]);
    try {
      core.bind(*workspace, workspace->view(feeds[i]));
      auto cached = core.state.attach(core.spec, *workspace, watch.context());
      outputs.push_back(core.new_outputs(*workspace, *cached->plan));
      runtime::Group& group = groups[{cached->plan.get(), &core.spec}];
      pushes.push_back({&core, workspace->arguments, std::move(cached), workspace->results});
      group.push_back(&pushes.back());
    } catch (const Error&) {
      throw current_error(fmt::format("stream {}", i));
    }
  }
  runtime::place_states(pushes, workspace->staging);
  for (const auto& group : groups)
    runtime::run_group(engine, group.second, *workspace, watch.context());
  std::ranges::for_each(outputs, own_all_strings);
  for (const Push& push : pushes) push.core->state.reserve(push.cached->states);
  for (const Push& push : pushes)
    push.core->state.advance(push.core->spec, push.cached->states, push.results);
  return outputs;
}

}  // namespace rondel
