// rondel from C, or from any language that calls C. It mirrors session.h and stream.h, whose
// contracts hold here too. No exception leaves these functions: one that can fail returns a status,
// and then has changed nothing. Those that close or free take NULL.
#ifndef RONDEL_C_API_H
#define RONDEL_C_API_H

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C.
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define RONDEL_NOEXCEPT noexcept
extern "C" {
#else
#define RONDEL_NOEXCEPT
#endif

// The codes of error.h.
typedef int32_t rondel_status;
enum {
  RONDEL_OK,
  RONDEL_IO,
  RONDEL_INVALID_MODEL,
  RONDEL_UNSUPPORTED,
  RONDEL_INVALID_INPUT,
  RONDEL_INVALID_ARGUMENT,
  RONDEL_LIMIT_EXCEEDED,
  RONDEL_OPERATOR_FAILED,
  RONDEL_CANCELLED,
  RONDEL_TIMED_OUT,
  RONDEL_INVALID_SNAPSHOT
};

// The types of tensor.h.
typedef int32_t rondel_dtype;
enum {
  RONDEL_FLOAT32,
  RONDEL_FLOAT64,
  RONDEL_INT8,
  RONDEL_INT16,
  RONDEL_INT32,
  RONDEL_INT64,
  RONDEL_UINT8,
  RONDEL_UINT16,
  RONDEL_UINT32,
  RONDEL_UINT64,
  RONDEL_BOOL,
  RONDEL_FLOAT16,
  RONDEL_STRING,   // Each element is a rondel_string.
  RONDEL_SEQUENCE  // The shape is [count], and each element is a rondel_tensor that needs no name.
};

// Any bytes. Those in an output are followed by a zero.
typedef struct rondel_string {
  const char* data;
  size_t size;
} rondel_string;

// A named, dense array in C order. It owns nothing, and rondel never writes to a feed.
typedef struct rondel_tensor {
  const char* name;
  rondel_dtype dtype;
  size_t rank;
  const int64_t* shape;
  void* data;
} rondel_tensor;

typedef struct rondel_state_pair {
  const char* input;
  const char* output;
} rondel_state_pair;

typedef struct rondel_property {
  const char* key;
  const char* value;
} rondel_property;

// What the ONNX file says about itself, as in model_metadata.h. No string is NULL.
typedef struct rondel_metadata {
  const char* producer_name;
  const char* producer_version;
  const char* domain;
  const char* description;
  const char* graph_name;
  const char* graph_description;
  int64_t version;
  size_t property_count;
  const rondel_property* properties;  // Sorted by key.
} rondel_metadata;

typedef struct rondel_session rondel_session;
typedef struct rondel_stream rondel_stream;
typedef struct rondel_tensors rondel_tensors;  // A list that owns all that its entries point to.
typedef struct rondel_stopper rondel_stopper;  // Ends the calls that it is given to.

const char* rondel_version(void) RONDEL_NOEXCEPT;
// The message of this thread's last failure, valid until its next.
const char* rondel_last_error(void) RONDEL_NOEXCEPT;

size_t rondel_tensors_count(const rondel_tensors* list) RONDEL_NOEXCEPT;
// An array of that many.
const rondel_tensor* rondel_tensors_entries(const rondel_tensors* list) RONDEL_NOEXCEPT;
void rondel_tensors_free(rondel_tensors* list) RONDEL_NOEXCEPT;

// Its deadline is `seconds` from now, or there is none if that is negative. Wherever a call takes a
// stopper, NULL will do.
rondel_status rondel_stopper_create(double seconds, rondel_stopper** stopper) RONDEL_NOEXCEPT;
// From any thread.
void rondel_stopper_cancel(rondel_stopper* stopper) RONDEL_NOEXCEPT;
void rondel_stopper_free(rondel_stopper* stopper) RONDEL_NOEXCEPT;

// 0 threads for all. NULL for precision "fp32" and device "cpu".
rondel_status rondel_session_open(const char* onnx_file, int threads, const char* precision,
                                  const char* device, rondel_session** session) RONDEL_NOEXCEPT;
rondel_status rondel_session_open_bytes(const void* onnx_bytes, size_t size, int threads,
                                        const char* precision, const char* device,
                                        rondel_session** session) RONDEL_NOEXCEPT;
// Its streams and asynchronous runs go on working.
void rondel_session_close(rondel_session* session) RONDEL_NOEXCEPT;

// As the model declares them, with no data. A free extent is -1, and a free rank has a NULL shape.
// The lists are the session's.
const rondel_tensors* rondel_session_inputs(const rondel_session* session) RONDEL_NOEXCEPT;
const rondel_tensors* rondel_session_outputs(const rondel_session* session) RONDEL_NOEXCEPT;
// The result is the session's too.
const rondel_metadata* rondel_session_metadata(const rondel_session* session) RONDEL_NOEXCEPT;

// Here and below, free the outputs. They are in the model's order.
rondel_status rondel_session_run(const rondel_session* session, const rondel_tensor* feeds,
                                 size_t feed_count, const rondel_stopper* stopper,
                                 rondel_tensors** outputs) RONDEL_NOEXCEPT;
// Called once, on another thread, where rondel_last_error() has any message. Free the outputs,
// which are NULL after a failure.
typedef void (*rondel_callback)(void* user, rondel_status status, rondel_tensors* outputs);
// The feeds' data must last until the callback. If this call fails there is none.
rondel_status rondel_session_run_async(const rondel_session* session, const rondel_tensor* feeds,
                                       size_t feed_count, const rondel_stopper* stopper,
                                       rondel_callback callback, void* user) RONDEL_NOEXCEPT;

// With NULL the pairs are inferred.
rondel_status rondel_stream_open(const rondel_session* session, const rondel_state_pair* pairs,
                                 size_t pair_count, rondel_stream** stream) RONDEL_NOEXCEPT;
// For a model exported on whole sequences: time is axes[i] of inputs[i], or is found if count is 0.
rondel_status rondel_stream_open_along(const rondel_session* session, const char* const* inputs,
                                       const int64_t* axes, size_t count,
                                       rondel_stream** stream) RONDEL_NOEXCEPT;
rondel_status rondel_stream_copy(const rondel_stream* stream, rondel_stream** copy) RONDEL_NOEXCEPT;
void rondel_stream_close(rondel_stream* stream) RONDEL_NOEXCEPT;
void rondel_stream_reset(rondel_stream* stream) RONDEL_NOEXCEPT;

rondel_status rondel_stream_push(rondel_stream* stream, const rondel_tensor* feeds,
                                 size_t feed_count, const rondel_stopper* stopper,
                                 rondel_tensors** outputs) RONDEL_NOEXCEPT;
rondel_status rondel_stream_push_many(rondel_stream* stream, const rondel_tensor* stacked_feeds,
                                      size_t feed_count, const rondel_stopper* stopper,
                                      rondel_tensors** outputs) RONDEL_NOEXCEPT;
// `feeds` has feed_count entries for each stream in turn, and `outputs` gets a list for each.
rondel_status rondel_push_streams(rondel_stream* const* streams, size_t stream_count,
                                  const rondel_tensor* feeds, size_t feed_count,
                                  const rondel_stopper* stopper,
                                  rondel_tensors** outputs) RONDEL_NOEXCEPT;

// The real-time pair. Unless `outputs` is NULL, it gets zeroed tensors that suit the next push.
// Neither takes strings.
rondel_status rondel_stream_prepare(rondel_stream* stream, const rondel_tensor* feeds,
                                    size_t feed_count, rondel_tensors** outputs) RONDEL_NOEXCEPT;
rondel_status rondel_stream_push_into(rondel_stream* stream, const rondel_tensor* feeds,
                                      size_t feed_count, const rondel_tensor* outputs,
                                      size_t output_count) RONDEL_NOEXCEPT;

// Sets `size`, and writes the snapshot unless `bytes` is NULL. Fails if it exceeds `capacity`.
rondel_status rondel_stream_snapshot(const rondel_stream* stream, void* bytes, size_t capacity,
                                     size_t* size) RONDEL_NOEXCEPT;
rondel_status rondel_stream_restore(rondel_stream* stream, const void* bytes,
                                    size_t size) RONDEL_NOEXCEPT;

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)

#endif
