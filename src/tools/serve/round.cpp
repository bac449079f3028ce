#include "tools/serve/round.h"

#include <vector>

namespace rondel::serve {
namespace {

template <class Work>
void unless_refused(Turn& turn, const Work& work) {
  if (turn.refusal) return;
  try {
    work();
  } catch (const std::exception& error) {
    turn.refusal = protocol::refusal_for(error);
  }
}

// A push that fails advances no stream, so the batch is halved until the faulty chunks are alone.
void push_turns(std::span<Turn* const> turns, std::span<Stream* const> streams,
                std::span<const NamedTensors> feeds) {
  if (turns.size() == 1)
    return unless_refused(*turns[0], [&] { turns[0]->outputs = streams[0]->push(feeds[0]); });
  try {
    for (std::size_t i = 0; NamedTensors & outputs : push_streams(streams, feeds))
      turns[i++]->outputs = std::move(outputs);
  } catch (const std::exception&) {
    const std::size_t half = turns.size() / 2;
    push_turns(turns.first(half), streams.first(half), feeds.first(half));
    push_turns(turns.subspan(half), streams.subspan(half), feeds.subspan(half));
  }
}

void commit(Turn& turn) {
  const protocol::InferRequest& request = *turn.request;
  const bool starts = turn.verdict == Verdict::kStart;
  Sequence& sequence = starts ? turn.sequence->emplace() : **turn.sequence;
  if (starts) sequence.stream = std::move(turn.started);
  if (request.ends) sequence.stream.reset();
  sequence.chunk = request.chunk.value_or(starts ? 0 : sequence.chunk + 1);
  sequence.digest = turn.digest;
  sequence.answer = turn.digest ? turn.outputs : NamedTensors{};
}

}  // namespace

void run_round(std::span<Turn> turns, const Stream& fresh) {
  std::vector<Turn*> pushed;
  std::vector<Stream*> streams;
  std::vector<NamedTensors> feeds;
  pushed.reserve(turns.size());
  streams.reserve(turns.size());
  feeds.reserve(turns.size());
  for (Turn& turn : turns) {
    unless_refused(turn, [&] {
      std::optional<Sequence>& sequence = *turn.sequence;
      turn.digest = digest_of(*turn.request);
      turn.verdict = judge(sequence, *turn.request, turn.digest);
      if (turn.verdict == Verdict::kRepeat) {
        turn.outputs = sequence->answer;
        return;
      }
      streams.push_back(turn.verdict == Verdict::kStart ? &turn.started.emplace(fresh)
                                                        : &*sequence->stream);
      feeds.push_back(std::move(turn.request->inputs));
      pushed.push_back(&turn);
    });
  }
  if (!pushed.empty()) push_turns(pushed, streams, feeds);
  for (Turn* turn : pushed) {
    if (!turn->refusal) commit(*turn);
  }
}

void run_stored_round(std::span<Turn> turns, const Stream& fresh, StateStore& store) {
  std::vector<Turn*> stored;
  std::vector<std::string_view> ids;
  for (Turn& turn : turns) {
    if (turn.refusal || turn.request->sequence.empty()) continue;
    stored.push_back(&turn);
    ids.push_back(turn.request->sequence);
  }
  const std::vector<StateStore::Record> records = store.load(ids);
  for (std::size_t i = 0; i < stored.size(); ++i) {
    Turn& turn = *stored[i];
    // Such a start replaces whatever is there, even a record that cannot be opened.
    if (turn.request->starts && !turn.request->chunk) continue;
    unless_refused(turn, [&] { *turn.sequence = records[i].open(fresh); });
  }

  run_round(turns, fresh);

  std::vector<Turn*> applied;
  std::vector<StateStore::Update> updates;
  for (std::size_t i = 0; i < stored.size(); ++i) {
    Turn& turn = *stored[i];
    if (turn.verdict == Verdict::kRepeat) {
      unless_refused(turn, [&] { turn.outputs = records[i].answer(); });
    } else if (!turn.refusal) {
      applied.push_back(&turn);
      updates.push_back({ids[i], &records[i], &**turn.sequence});
    }
  }
  for (std::size_t i = 0; const bool was_saved : store.save(updates)) {
    Turn& turn = *applied[i++];
    if (was_saved) continue;
    turn.refusal = Refusal(Status::kConflict,
                           "sequence {} was advanced by another replica, or expired, while this "
                           "chunk ran; the chunk was not applied here",
                           cite(turn.request->sequence));
  }
}

}  // namespace rondel::serve
