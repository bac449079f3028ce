#include "rondel/c_api.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <deque>
#include <list>

#include "base/fail.h"
#include "rondel/session.h"
#include "session/feeds.h"

// NOLINTBEGIN(readability-identifier-naming): the header names them, for C.
struct rondel_tensors {
  void add(const std::string& name, rondel::Tensor tensor) {
    rondel::Tensor& own = tensors.emplace_back(std::move(tensor));
    entries.push_back({names.emplace_back(name).c_str(), static_cast<rondel_dtype>(own.dtype()),
                       own.shape().size(), own.shape().data(), own.mutable_bytes().data()});
    rondel_tensor& entry = entries.back();
    if (own.dtype() == rondel::DType::kString) {
      std::vector<rondel_string>& texts = strings.emplace_back();
      for (const std::string_view text : own.strings()) texts.push_back({text.data(), text.size()});
      entry.data = texts.data();
    } else if (own.dtype() == rondel::DType::kSequence) {
      rondel_tensors& items = sequences.emplace_back();
      for (rondel::Tensor& item : own.items()) items.add(name, std::move(item));
      items.count = std::ssize(items.entries);
      entry.shape = &items.count;
      entry.data = items.entries.data();
    }
  }

  std::deque<std::string> names;
  std::deque<rondel::Tensor> tensors;
  std::vector<rondel_tensor> entries;
  std::list<std::vector<rondel_string>> strings;
  std::list<rondel_tensors> sequences;
  std::int64_t count = 0;  // As the items of a sequence, its extent.
};

struct rondel_stopper {
  std::optional<std::chrono::steady_clock::time_point> deadline;
  std::stop_source source;
};

struct rondel_session {
  rondel::Session session;
  rondel_tensors inputs{};
  rondel_tensors outputs{};
  std::vector<rondel_property> properties{};
  rondel_metadata metadata{};
};

struct rondel_stream {
  rondel::Session session;
  rondel::Stream stream;
  std::vector<rondel::InputBuffer> feeds{};  // Kept, so that a warm push allocates nothing.
  std::vector<rondel::OutputBuffer> outputs{};
};
// NOLINTEND(readability-identifier-naming)

namespace rondel {
namespace {

static_assert(RONDEL_INVALID_SNAPSHOT == static_cast<int>(ErrorCode::kInvalidSnapshot) + 1);
static_assert(RONDEL_SEQUENCE == static_cast<int>(DType::kSequence));

// Of fixed size, so that running out of memory can be reported too.
thread_local constinit std::array<char, 2048> last_error{};

template <class Work>
rondel_status guarded(const Work& work) noexcept {
  const auto record = [](ErrorCode code, const char* message) {
    (void)std::snprintf(last_error.data(), last_error.size(), "%s", message);
    return static_cast<rondel_status>(code) + 1;
  };
  try {
    work();
    return RONDEL_OK;
  } catch (const Error& error) {
    return record(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return record(ErrorCode::kLimitExceeded, "out of memory");
  } catch (const std::exception& error) {
    return record(ErrorCode::kOperatorFailed, error.what());
  } catch (...) {
    return record(ErrorCode::kOperatorFailed, "an exception of unknown type");
  }
}

template <class T>
T* required(T* pointer, const char* what) {
  if (pointer == nullptr) fail(ErrorCode::kInvalidArgument, "expected {}, got NULL", what);
  return pointer;
}

template <class T>
std::span<T> array_of(T* first, std::size_t count, const char* what) {
  return {count > 0 ? required(first, what) : first, count};
}

template <class Void>
NamedBuffer<Void> buffer_from(const rondel_tensor& tensor, const char* own_name,
                              rondel_dtype last) {
  const std::string_view name = required(own_name, "a tensor's name");
  if (tensor.dtype < 0 || tensor.dtype > last || tensor.rank > kMaxRank) {
    fail(ErrorCode::kInvalidArgument,
         "tensor {}: expected a rondel_dtype up to {} and at most {} dimensions, got {} and {}",
         quote(name), last, kMaxRank, tensor.dtype, tensor.rank);
  }
  return {name, static_cast<DType>(tensor.dtype), array_of(tensor.shape, tensor.rank, "a shape"),
          tensor.data};
}

template <class Void>
void fill_buffers(std::vector<NamedBuffer<Void>>& buffers, const rondel_tensor* tensors,
                  std::size_t count) {
  buffers.clear();
  for (const rondel_tensor& tensor : array_of(tensors, count, "tensors"))
    buffers.push_back(buffer_from<Void>(tensor, tensor.name, RONDEL_FLOAT16));
}

// Numbers are borrowed. Strings and the items of a sequence are copied.
Tensor tensor_from(const rondel_tensor& feed, const char* name, rondel_dtype last) {
  const InputBuffer buffer = buffer_from<const void>(feed, name, last);
  runtime::check_address(buffer, "input");
  const Shape shape = runtime::type_of_buffer(buffer).shape;
  const std::size_t count = byte_size(DType::kUint8, shape);
  if (buffer.dtype == DType::kSequence) {
    std::vector<Tensor> items;
    for (const rondel_tensor& item : std::span(static_cast<const rondel_tensor*>(feed.data), count))
      items.push_back(tensor_from(item, name, RONDEL_STRING));
    return Tensor::of_items(items);
  }
  if (buffer.dtype != DType::kString) return Tensor::borrow(buffer.dtype, shape, buffer.data);
  std::vector<std::string> strings;
  for (const rondel_string& text : std::span(static_cast<const rondel_string*>(feed.data), count)) {
    const std::span<const char> bytes = array_of(text.data, text.size, "a string's bytes");
    strings.emplace_back(bytes.begin(), bytes.end());
  }
  return Tensor::of_strings(shape, std::move(strings));
}

NamedTensors borrow_feeds(const rondel_tensor* feeds, std::size_t count) {
  NamedTensors named;
  for (const rondel_tensor& feed : array_of(feeds, count, "feeds")) {
    Tensor tensor = tensor_from(feed, feed.name, RONDEL_SEQUENCE);
    if (!named.emplace(feed.name, std::move(tensor)).second)
      fail(ErrorCode::kInvalidInput, "input {} is given twice", quote(feed.name));
  }
  return named;
}

RunOptions options_from(const rondel_stopper* stopper) {
  return stopper == nullptr ? RunOptions{}
                            : RunOptions{stopper->deadline, stopper->source.get_token()};
}

using TensorList = std::unique_ptr<rondel_tensors>;

TensorList list_of(const Session& session, const std::vector<Tensor>& outputs) {
  auto list = std::make_unique<rondel_tensors>();
  for (std::size_t i = 0; i < outputs.size(); ++i)
    list->add(session.get_outputs()[i].name, outputs[i]);
  return list;
}

TensorList list_of(const Session& session, const NamedTensors& outputs) {
  auto list = std::make_unique<rondel_tensors>();
  for (const TensorInfo& info : session.get_outputs()) {
    if (const auto found = outputs.find(info.name); found != outputs.end())
      list->add(info.name, found->second);
  }
  return list;
}

// Each entry's shape is the elements of the tensor that the list holds for it.
void declare(rondel_tensors& list, const std::vector<TensorInfo>& declared) {
  for (const TensorInfo& info : declared) {
    Shape extents;
    for (const Dimension& dimension : info.shape.value_or(std::vector<Dimension>{}))
      extents.push_back(dimension.extent.value_or(-1));
    list.add(info.name, Tensor::copy_of({std::ssize(extents)}, extents));
    rondel_tensor& entry = list.entries.back();
    entry = {entry.name, static_cast<rondel_dtype>(info.dtype), extents.size(),
             info.shape ? static_cast<const std::int64_t*>(entry.data) : nullptr, nullptr};
  }
}

// The strings stay where they are for as long as the session lives.
void point_at_metadata(rondel_session& opened) {
  const ModelMetadata& own = opened.session.metadata();
  for (const auto& [key, value] : own.properties)
    opened.properties.push_back({key.c_str(), value.c_str()});
  opened.metadata = {own.producer_name.c_str(),
                     own.producer_version.c_str(),
                     own.domain.c_str(),
                     own.description.c_str(),
                     own.graph_name.c_str(),
                     own.graph_description.c_str(),
                     own.version,
                     opened.properties.size(),
                     opened.properties.data()};
}

template <class Source>
void open_c_session(const Source& source, int threads, const char* precision, const char* device,
                    rondel_session** session) {
  required(session, "a place for the session");
  SessionOptions options{.threads = threads};
  if (precision != nullptr) options.precision = precision;
  if (device != nullptr) options.device = device;
  auto opened = std::make_unique<rondel_session>(rondel_session{Session(source, options)});
  declare(opened->inputs, opened->session.get_inputs());
  declare(opened->outputs, opened->session.get_outputs());
  point_at_metadata(*opened);
  *session = opened.release();
}

template <class Open>
rondel_status open_c_stream(const rondel_session* session, rondel_stream** stream,
                            const Open& open) noexcept {
  return guarded([&] {
    const Session& owner = required(session, "a session")->session;
    required(stream, "a place for the stream");
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): guarded() handles it.
    *stream = new rondel_stream{owner, open(owner)};
  });
}

rondel_status push_c_stream(decltype(&Stream::push) push, rondel_stream* stream,
                            const rondel_tensor* feeds, std::size_t count,
                            const rondel_stopper* stopper, rondel_tensors** outputs) noexcept {
  return guarded([&] {
    required(outputs, "a place for the outputs");
    Stream& own = required(stream, "a stream")->stream;
    const NamedTensors results = (own.*push)(borrow_feeds(feeds, count), options_from(stopper));
    *outputs = list_of(stream->session, results).release();
  });
}

}  // namespace
}  // namespace rondel

using rondel::array_of;
using rondel::guarded;
using rondel::required;

const char* rondel_version() noexcept { return RONDEL_VERSION; }
const char* rondel_last_error() noexcept { return rondel::last_error.data(); }

size_t rondel_tensors_count(const rondel_tensors* list) noexcept {
  return list != nullptr ? list->entries.size() : 0;
}
const rondel_tensor* rondel_tensors_entries(const rondel_tensors* list) noexcept {
  return list != nullptr ? list->entries.data() : nullptr;
}
void rondel_tensors_free(rondel_tensors* list) noexcept { delete list; }

rondel_status rondel_stopper_create(double seconds, rondel_stopper** stopper) noexcept {
  return guarded([&] {
    required(stopper, "a place for the stopper");
    const auto deadline = seconds < 0 ? std::nullopt : std::optional(rondel::deadline_in(seconds));
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): guarded() handles it.
    *stopper = new rondel_stopper{deadline, {}};
  });
}
void rondel_stopper_cancel(rondel_stopper* stopper) noexcept {
  if (stopper != nullptr) stopper->source.request_stop();
}
void rondel_stopper_free(rondel_stopper* stopper) noexcept { delete stopper; }

rondel_status rondel_session_open(const char* onnx_file, int threads, const char* precision,
                                  const char* device, rondel_session** session) noexcept {
  return guarded([&] {
    const std::filesystem::path path = required(onnx_file, "a path");
    rondel::open_c_session(path, threads, precision, device, session);
  });
}

rondel_status rondel_session_open_bytes(const void* onnx_bytes, size_t size, int threads,
                                        const char* precision, const char* device,
                                        rondel_session** session) noexcept {
  return guarded([&] {
    rondel::open_c_session(array_of(static_cast<const std::byte*>(onnx_bytes), size, "bytes"),
                           threads, precision, device, session);
  });
}

void rondel_session_close(rondel_session* session) noexcept { delete session; }

const rondel_tensors* rondel_session_inputs(const rondel_session* session) noexcept {
  return session != nullptr ? &session->inputs : nullptr;
}
const rondel_tensors* rondel_session_outputs(const rondel_session* session) noexcept {
  return session != nullptr ? &session->outputs : nullptr;
}
const rondel_metadata* rondel_session_metadata(const rondel_session* session) noexcept {
  return session != nullptr ? &session->metadata : nullptr;
}

rondel_status rondel_session_run(const rondel_session* session, const rondel_tensor* feeds,
                                 size_t feed_count, const rondel_stopper* stopper,
                                 rondel_tensors** outputs) noexcept {
  return guarded([&] {
    const rondel::Session& own = required(session, "a session")->session;
    required(outputs, "a place for the outputs");
    const std::vector<rondel::Tensor> results =
        own.run({}, rondel::borrow_feeds(feeds, feed_count), rondel::options_from(stopper));
    *outputs = rondel::list_of(own, results).release();
  });
}

rondel_status rondel_session_run_async(const rondel_session* session, const rondel_tensor* feeds,
                                       size_t feed_count, const rondel_stopper* stopper,
                                       rondel_callback callback, void* user) noexcept {
  return guarded([&] {
    const rondel::Session& own = required(session, "a session")->session;
    required(callback, "a callback");
    const auto done = [=](const std::exception_ptr& error,
                          const std::vector<rondel::Tensor>& results) {
      rondel::TensorList outputs;
      const rondel_status status = guarded([&] {
        if (error) std::rethrow_exception(error);
        outputs = rondel::list_of(own, results);
      });
      callback(user, status, outputs.release());
    };
    own.run_async(rondel::borrow_feeds(feeds, feed_count), done, rondel::options_from(stopper));
  });
}

rondel_status rondel_stream_open(const rondel_session* session, const rondel_state_pair* pairs,
                                 size_t pair_count, rondel_stream** stream) noexcept {
  return rondel::open_c_stream(session, stream, [&](const rondel::Session& owner) {
    rondel::StatePairs named;
    for (const rondel_state_pair& pair : array_of(pairs, pair_count, "pairs"))
      named[required(pair.input, "an input's name")] = required(pair.output, "an output's name");
    return pairs != nullptr ? owner.stream(named) : owner.stream();
  });
}

rondel_status rondel_stream_open_along(const rondel_session* session, const char* const* inputs,
                                       const int64_t* axes, size_t count,
                                       rondel_stream** stream) noexcept {
  return rondel::open_c_stream(session, stream, [&](const rondel::Session& owner) {
    rondel::TimeAxes named;
    for (std::size_t i = 0; i < count; ++i)
      named[required(required(inputs, "inputs")[i], "an input's name")] = required(axes, "axes")[i];
    return owner.stream_along(named);
  });
}

rondel_status rondel_stream_copy(const rondel_stream* stream, rondel_stream** copy) noexcept {
  return guarded([&] {
    required(stream, "a stream");
    required(copy, "a place for the copy");
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): guarded() handles it.
    *copy = new rondel_stream{stream->session, stream->stream};
  });
}

void rondel_stream_close(rondel_stream* stream) noexcept { delete stream; }
void rondel_stream_reset(rondel_stream* stream) noexcept {
  if (stream != nullptr) stream->stream.reset();
}

rondel_status rondel_stream_push(rondel_stream* stream, const rondel_tensor* feeds,
                                 size_t feed_count, const rondel_stopper* stopper,
                                 rondel_tensors** outputs) noexcept {
  return rondel::push_c_stream(&rondel::Stream::push, stream, feeds, feed_count, stopper, outputs);
}

rondel_status rondel_stream_push_many(rondel_stream* stream, const rondel_tensor* stacked_feeds,
                                      size_t feed_count, const rondel_stopper* stopper,
                                      rondel_tensors** outputs) noexcept {
  return rondel::push_c_stream(&rondel::Stream::push_many, stream, stacked_feeds, feed_count,
                               stopper, outputs);
}

rondel_status rondel_push_streams(rondel_stream* const* streams, size_t stream_count,
                                  const rondel_tensor* feeds, size_t feed_count,
                                  const rondel_stopper* stopper,
                                  rondel_tensors** outputs) noexcept {
  return guarded([&] {
    const auto places = array_of(outputs, stream_count, "places for the outputs");
    array_of(feeds, stream_count * feed_count, "feeds");
    std::vector<rondel::Stream*> own;
    std::vector<rondel::NamedTensors> named;
    for (rondel_stream* stream : array_of(streams, stream_count, "streams")) {
      named.push_back(rondel::borrow_feeds(feeds + own.size() * feed_count, feed_count));
      own.push_back(&required(stream, "a stream")->stream);
    }
    std::vector<rondel::TensorList> lists;
    for (const auto& results : rondel::push_streams(own, named, rondel::options_from(stopper)))
      lists.push_back(rondel::list_of(streams[0]->session, results));
    for (std::size_t i = 0; i < lists.size(); ++i) places[i] = lists[i].release();
  });
}

rondel_status rondel_stream_prepare(rondel_stream* stream, const rondel_tensor* feeds,
                                    size_t feed_count, rondel_tensors** outputs) noexcept {
  return guarded([&] {
    rondel::fill_buffers(required(stream, "a stream")->feeds, feeds, feed_count);
    stream->outputs.reserve(stream->session.get_outputs().size());
    rondel::NamedTensors zeros;
    for (const auto& [name, type] : stream->stream.prepare(stream->feeds))
      zeros[name] = rondel::Tensor::zeros(type.dtype, type.shape);
    if (outputs != nullptr) *outputs = rondel::list_of(stream->session, zeros).release();
  });
}

rondel_status rondel_stream_push_into(rondel_stream* stream, const rondel_tensor* feeds,
                                      size_t feed_count, const rondel_tensor* outputs,
                                      size_t output_count) noexcept {
  return guarded([&] {
    rondel::fill_buffers(required(stream, "a stream")->feeds, feeds, feed_count);
    rondel::fill_buffers(stream->outputs, outputs, output_count);
    stream->stream.push_into(stream->feeds, stream->outputs);
  });
}

rondel_status rondel_stream_snapshot(const rondel_stream* stream, void* bytes, size_t capacity,
                                     size_t* size) noexcept {
  return guarded([&] {
    const std::vector<std::byte> snapshot = required(stream, "a stream")->stream.snapshot();
    *required(size, "a place for the size") = snapshot.size();
    if (bytes == nullptr) return;
    if (snapshot.size() > capacity) {
      rondel::fail(rondel::ErrorCode::kInvalidArgument, "expected room for {} bytes, got {}",
                   snapshot.size(), capacity);
    }
    std::ranges::copy(snapshot, static_cast<std::byte*>(bytes));
  });
}

rondel_status rondel_stream_restore(rondel_stream* stream, const void* bytes,
                                    size_t size) noexcept {
  return guarded([&] {
    required(stream, "a stream")
        ->stream.restore(array_of(static_cast<const std::byte*>(bytes), size, "bytes"));
  });
}
