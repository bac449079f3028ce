#include "stream_bindings.h"

#include <fmt/core.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "arrays.h"
#include "base/fork.h"
#include "calls.h"

namespace rondel::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

// Without the GIL two Python threads could be in one stream at once, so each has a lock. A signal's
// handler may come in while its own thread holds it, and may then look at the state but not change
// it.
class SharedStream {
 public:
  using Open = std::function<Stream(const Session&)>;

  SharedStream(std::shared_ptr<const Session> own_latest, Open own_open, Session own_session,
               Stream own_stream)
      : latest(std::move(own_latest)),
        open(std::move(own_open)),
        session(std::move(own_session)),
        stream(std::move(own_stream)) {}

  // Both without the GIL.
  template <class Work>
  auto look(const Work& work) {
    const std::lock_guard lock(mutex_);
    return work();
  }
  class Changing {
   public:
    explicit Changing(SharedStream& owner) : owner_(owner), lock_(owner.mutex_) {
      if (std::exchange(owner.is_changing_, true))
        throw Error(ErrorCode::kInvalidArgument, "the stream is in the middle of a push");
    }
    Changing(const Changing&) = delete;
    Changing& operator=(const Changing&) = delete;
    ~Changing() { owner_.is_changing_ = false; }

   private:
    SharedStream& owner_;
    std::lock_guard<RecursiveMutex> lock_;
  };

  const std::shared_ptr<const Session> latest;  // With the present weights. Guarded by the GIL.
  const Open open;
  Session session;  // With the weights that the stream has.
  Stream stream;

 private:
  RecursiveMutex mutex_;
  bool is_changing_ = false;
};

// NOLINTNEXTLINE(performance-unnecessary-value-param): its elements are moved from.
nb::dict to_arrays(NamedTensors tensors) {
  nb::dict arrays;
  for (auto& [name, tensor] : tensors) arrays[nb::cast(name)] = to_array(std::move(tensor));
  return arrays;
}

template <decltype(&Stream::push) kPush>
nb::dict push_to(SharedStream& self, nb::handle input_feed, std::optional<double> timeout,
                 nb::handle cancel) {
  const Feeds feeds(input_feed, self.latest->get_inputs());
  return to_arrays(Interruptions(timeout, cancel).run([&](const RunOptions& options) {
    const SharedStream::Changing changing(self);
    return (self.stream.*kPush)(feeds.tensors(), options);
  }));
}

SharedStream* copy_stream(SharedStream& self) {
  return without_gil([&] {
    return self.look(
        [&] { return new SharedStream(self.latest, self.open, self.session, self.stream); });
  });
}

bool have_same_weights(const Session& a, const Session& b) { return &a.weights() == &b.weights(); }

void reset_stream(SharedStream& self) {
  const Session present = *self.latest;
  const nb::gil_scoped_release released;
  const SharedStream::Changing changing(self);
  if (have_same_weights(self.session, present)) return self.stream.reset();
  self.stream = self.open(present);
  self.session = present;
}

// A copy, since a reset may replace the stream.
template <auto kGetter>
auto property_of(SharedStream& self) {
  return without_gil([&] { return self.look([&] { return (self.stream.*kGetter)(); }); });
}

nb::bytes snapshot_of(SharedStream& self) {
  const auto bytes = without_gil([&] { return self.look([&] { return self.stream.snapshot(); }); });
  return nb::bytes(bytes.data(), bytes.size());
}

void restore_stream(SharedStream& self, nb::handle snapshot) {
  if (PyObject_CheckBuffer(snapshot.ptr()) == 0) {
    throw Error(ErrorCode::kInvalidSnapshot, fmt::format("expected a snapshot's bytes, got {}",
                                                         nb::inst_name(snapshot).c_str()));
  }
  const nb::bytes bytes(snapshot);
  const std::span view(static_cast<const std::byte*>(bytes.data()), bytes.size());
  without_gil([&] {
    const SharedStream::Changing changing(self);
    self.stream.restore(view);
  });
}

std::vector<NamedTensors> unstacked(const NamedTensors& stacked, std::int64_t count) {
  std::vector<NamedTensors> rows(count);
  for (const auto& [name, tensor] : stacked) {
    if (tensor.shape().empty() || tensor.shape()[0] != count) {
      throw Error(ErrorCode::kInvalidInput,
                  fmt::format("input {}: expected {} streams stacked on a new leading axis, got {}",
                              name, count, to_string(type_of(tensor))));
    }
    const TensorType row{tensor.dtype(), Shape(tensor.shape().begin() + 1, tensor.shape().end())};
    for (std::int64_t i = 0; i < count; ++i)
      rows[i][name] = tensor.view(row.shape, i * row.elements());
  }
  return rows;
}

// The streams have advanced by now, so outputs that cannot be stacked come as a list.
nb::dict restacked(const std::vector<NamedTensors>& rows) {
  nb::dict arrays;
  for (const auto& entry : rows[0]) {
    const std::string& name = entry.first;
    const Tensor& first = entry.second;
    const auto is_alike = [&](const NamedTensors& row) {
      return row.at(name).shape() == first.shape();
    };
    if (!std::ranges::all_of(rows, is_alike)) {
      nb::list each;
      for (const NamedTensors& row : rows) each.append(to_array(row.at(name)));
      arrays[nb::cast(name)] = each;
      continue;
    }
    Shape shape = first.shape();
    shape.insert(shape.begin(), std::ssize(rows));
    Tensor stack(first.dtype(), shape);
    auto next = stack.mutable_bytes().begin();
    for (const NamedTensors& row : rows) next = std::ranges::copy(row.at(name).bytes(), next).out;
    arrays[nb::cast(name)] = to_array(std::move(stack));
  }
  return arrays;
}

// After set_weights(), a session's streams take the new weights one by one, as each is reset. Those
// with the same weights are pushed together, on copies, so that still none advances if one fails.
std::vector<NamedTensors> push_by_weights(const std::vector<SharedStream*>& shared,
                                          const std::vector<NamedTensors>& feeds,
                                          const RunOptions& options) {
  std::vector<Stream> copies;
  copies.reserve(shared.size());
  std::map<const NamedTensors*, std::vector<std::size_t>> groups;
  for (const SharedStream* own : shared) {
    groups[&own->session.weights()].push_back(copies.size());
    copies.push_back(own->stream);
  }
  std::vector<NamedTensors> outputs(shared.size());
  for (const auto& entry : groups) {
    const std::vector<std::size_t>& places = entry.second;
    std::vector<Stream*> streams;
    std::vector<NamedTensors> own_feeds;
    for (const std::size_t place : places) {
      streams.push_back(&copies[place]);
      own_feeds.push_back(feeds[place]);
    }
    try {
      std::vector<NamedTensors> own = push_streams(streams, own_feeds, options);
      for (std::size_t i = 0; i < places.size(); ++i) outputs[places[i]] = std::move(own[i]);
    } catch (const Error& error) {
      throw Error(error.code(),
                  fmt::format("counting only the streams with the weights of stream {}: {}",
                              places[0], error.what()));
    }
  }
  for (std::size_t i = 0; i < shared.size(); ++i) shared[i]->stream = std::move(copies[i]);
  return outputs;
}

nb::object push_to_streams(const nb::iterable& given, nb::handle input_feeds,
                           std::optional<double> timeout, nb::handle cancel) {
  const nb::list held(given);
  std::vector<SharedStream*> shared;
  std::vector<Stream*> streams;
  for (const nb::handle item : held) {
    if (!nb::isinstance<SharedStream>(item)) {
      throw Error(ErrorCode::kInvalidArgument,
                  fmt::format("expected streams, got {}", nb::inst_name(item).c_str()));
    }
    streams.push_back(&shared.emplace_back(nb::cast<SharedStream*>(item))->stream);
  }
  const bool is_stacked = nb::hasattr(input_feeds, "keys");
  if (shared.empty() && is_stacked) return nb::dict();
  const std::vector<TensorInfo> none;
  const auto& declared = shared.empty() ? none : shared[0]->latest->get_inputs();
  std::deque<Feeds> borrowed;
  std::vector<NamedTensors> feeds;
  if (is_stacked) {
    feeds = unstacked(borrowed.emplace_back(input_feeds, declared).tensors(), std::ssize(shared));
  } else {
    for (const nb::handle own : input_feeds)
      feeds.push_back(borrowed.emplace_back(own, declared).tensors());
  }
  auto outputs = Interruptions(timeout, cancel).run([&](const RunOptions& options) {
    // In the order of their addresses, so that two such calls cannot wait for each other.
    std::deque<SharedStream::Changing> changing;
    for (SharedStream* own : std::set(shared.begin(), shared.end())) changing.emplace_back(*own);
    const auto all_agree = [&](const auto& agree) {
      return std::ranges::all_of(shared,
                                 [&](const SharedStream* s) { return agree(*s, *shared[0]); });
    };
    if (is_stacked &&
        !all_agree([](auto& a, auto& b) { return a.stream.states() == b.stream.states(); }))
      throw Error(ErrorCode::kInvalidArgument, "stacked feeds need streams with the same states");
    const bool differ_in_weights_only =
        !all_agree([](auto& a, auto& b) { return have_same_weights(a.session, b.session); }) &&
        all_agree([](auto& a, auto& b) { return a.latest == b.latest; }) &&
        changing.size() == shared.size() && feeds.size() == shared.size();
    return differ_in_weights_only ? push_by_weights(shared, feeds, options)
                                  : push_streams(streams, feeds, options);
  });
  if (is_stacked) return restacked(outputs);
  nb::list each;
  for (NamedTensors& own : outputs) each.append(to_arrays(std::move(own)));
  return each;
}

}  // namespace

nb::object open_stream(const PythonSession& session, const std::optional<StatePairs>& states,
                       const std::optional<TimeAxes>& time_axes) {
  if (time_axes && states && !states->empty())
    throw Error(ErrorCode::kInvalidArgument, "expected states or time_axes, got both");
  const auto open = [states, time_axes](const Session& owner) {
    if (time_axes) return owner.stream_along(*time_axes);
    return states ? owner.stream(*states) : owner.stream();
  };
  const Session present = session.present();
  Stream stream = without_gil([&] { return open(present); });
  return nb::cast(new SharedStream(session.latest, open, present, std::move(stream)),
                  nb::rv_policy::take_ownership);
}

void bind_stream(nb::module_& m) {
  nb::class_<SharedStream>(m, "Stream", "One signal's way through a model.")
      .def("push", push_to<&Stream::push>, "feeds"_a.none(), nb::kw_only(),
           "timeout"_a = nb::none(), "cancel"_a = nb::none(),
           "Takes the inputs that are not state, and returns the outputs that are not.")
      .def("push_many", push_to<&Stream::push_many>, "stacked_feeds"_a.none(), nb::kw_only(),
           "timeout"_a = nb::none(), "cancel"_a = nb::none(),
           "Many pushes, stacked on a new leading axis, as are the outputs.")
      .def("reset", reset_stream, "Goes back to the start, with the session's present weights.")
      .def("snapshot", snapshot_of, "The state, as bytes that any process can restore.")
      .def("restore", restore_stream, "snapshot"_a.none(),
           "Takes a snapshot's state. One that is damaged or foreign changes nothing.")
      .def("copy", copy_stream, "A stream that goes on independently from the same state.")
      .def("__copy__", copy_stream)
      .def("__deepcopy__",
           [](SharedStream& self, nb::handle /*memo*/) { return copy_stream(self); })
      .def_prop_ro("states", property_of<&Stream::states>,
                   "Each state input, with the output that feeds it.")
      .def_prop_ro(
          "time_axes", property_of<&Stream::time_axes>,
          "For a model exported on whole sequences, the time axis of each input and output.");

  m.def("push_streams", push_to_streams, "streams"_a, "feeds"_a, nb::kw_only(),
        "timeout"_a = nb::none(), "cancel"_a = nb::none(),
        "One push to each stream, batched. Takes and returns a dict for each stream, or one dict "
        "with the streams stacked on a new leading axis.");
}

}  // namespace rondel::python
