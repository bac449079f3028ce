#include "rondel/c_api.h"

#include <gmock/gmock.h>

#include <array>
#include <future>
#include <string>
#include <utility>
#include <vector>

namespace rondel {
namespace {

class CInterface : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(rondel_session_open(RONDEL_DEMO_MODEL, 0, nullptr, nullptr, &session), RONDEL_OK);
    ASSERT_EQ(rondel_stream_open(session, nullptr, 0, &stream), RONDEL_OK);
  }
  void TearDown() override {
    rondel_session_close(session);
    rondel_stream_close(stream);
  }

  // The last step's probabilities. It frees the list.
  static std::vector<float> last_of(rondel_tensors* list) {
    const rondel_tensor& output = rondel_tensors_entries(list)[0];
    EXPECT_STREQ(output.name, "probabilities");
    const float* end = static_cast<const float*>(output.data) + output.shape[0] * 38;
    std::vector<float> last(end - 38, end);
    rondel_tensors_free(list);
    return last;
  }

  rondel_session* session = nullptr;
  rondel_stream* stream = nullptr;
  rondel_tensors* outputs = nullptr;
  std::array<float, 3> ones{1, 1, 1};
  std::array<std::int64_t, 4> shape{3, 1, 1, 1};
  rondel_tensor three_steps{"signal", RONDEL_FLOAT32, 3, shape.data(), ones.data()};
  rondel_tensor one_step{"signal", RONDEL_FLOAT32, 3, &shape[1], ones.data()};
};

TEST_F(CInterface, DescribesTheModel) {
  ASSERT_EQ(rondel_tensors_count(rondel_session_inputs(session)), 1);
  const rondel_tensor& input = *rondel_tensors_entries(rondel_session_inputs(session));
  EXPECT_STREQ(input.name, "signal");
  EXPECT_EQ(std::vector(input.shape, input.shape + input.rank),
            (std::vector<std::int64_t>{-1, -1, 1}));
}

TEST_F(CInterface, GivesTheFilesMetadata) {
  const rondel_metadata& metadata = *rondel_session_metadata(session);
  EXPECT_STREQ(metadata.producer_name, "pytorch");
  EXPECT_STREQ(metadata.description, "");
  EXPECT_EQ(metadata.property_count, 0);
  EXPECT_EQ(rondel_session_metadata(nullptr), nullptr);
}

TEST_F(CInterface, EveryWayOfRunningAgrees) {
  ASSERT_EQ(rondel_session_run(session, &three_steps, 1, nullptr, &outputs), RONDEL_OK);
  const auto is_expected = testing::Pointwise(testing::FloatNear(1e-5F), last_of(outputs));

  std::promise<rondel_tensors*> promise;
  const auto done = [](void* user, rondel_status /*status*/, rondel_tensors* own) {
    auto taken = std::move(*static_cast<std::promise<rondel_tensors*>*>(user));
    taken.set_value(own);
  };
  auto future = promise.get_future();
  ASSERT_EQ(rondel_session_run_async(session, &three_steps, 1, nullptr, done, &promise), RONDEL_OK);
  EXPECT_THAT(last_of(future.get()), is_expected);

  const rondel_tensor stacked{"signal", RONDEL_FLOAT32, 4, shape.data(), ones.data()};
  ASSERT_EQ(rondel_stream_push_many(stream, &stacked, 1, nullptr, &outputs), RONDEL_OK);
  EXPECT_THAT(last_of(outputs), is_expected);

  rondel_stream_reset(stream);
  for (int push = 0; push < 2; ++push) {
    ASSERT_EQ(rondel_stream_push(stream, &one_step, 1, nullptr, &outputs), RONDEL_OK);
    rondel_tensors_free(outputs);
  }
  std::array<rondel_stream*, 2> others{};
  const char* name = "signal";
  const std::int64_t axis = 0;
  std::size_t size = 0;
  ASSERT_EQ(rondel_stream_copy(stream, &others[0]), RONDEL_OK);
  ASSERT_EQ(rondel_stream_open_along(session, &name, &axis, 1, &others[1]), RONDEL_OK);
  ASSERT_EQ(rondel_stream_snapshot(stream, nullptr, 0, &size), RONDEL_OK);
  std::vector<char> saved(size);
  EXPECT_EQ(rondel_stream_snapshot(stream, saved.data(), size - 1, &size), RONDEL_INVALID_ARGUMENT);
  ASSERT_EQ(rondel_stream_snapshot(stream, saved.data(), size, &size), RONDEL_OK);
  ASSERT_EQ(rondel_stream_restore(others[1], saved.data(), size), RONDEL_OK);
  const std::array feeds{one_step, one_step};
  std::array<rondel_tensors*, 2> lists{};
  ASSERT_EQ(rondel_push_streams(others.data(), 2, feeds.data(), 1, nullptr, lists.data()),
            RONDEL_OK);
  for (rondel_tensors* list : lists) EXPECT_THAT(last_of(list), is_expected);
  for (rondel_stream* other : others) rondel_stream_close(other);
}

TEST_F(CInterface, AFailureIsAStatusAndAMessage) {
  const auto expect = [](rondel_status status, rondel_status expected, const char* cause) {
    EXPECT_EQ(status, expected) << cause;
    EXPECT_THAT(rondel_last_error(), testing::HasSubstr(cause));
  };
  const auto push = [&](const rondel_tensor& feed, const rondel_stopper* stopper = nullptr) {
    return rondel_stream_push(stream, &feed, 1, stopper, &outputs);
  };
  expect(rondel_session_open("absent", 0, nullptr, nullptr, &session), RONDEL_IO, "'absent'");
  expect(rondel_session_open_bytes("text", 4, 0, nullptr, nullptr, &session), RONDEL_INVALID_MODEL,
         "'text'");
  expect(rondel_session_run(nullptr, &one_step, 1, nullptr, &outputs), RONDEL_INVALID_ARGUMENT,
         "a session, got NULL");
  expect(push({"signal", 99, 3, shape.data(), ones.data()}), RONDEL_INVALID_ARGUMENT, "got 99");
  expect(push({"signal", RONDEL_FLOAT32, 3, shape.data(), nullptr}), RONDEL_INVALID_ARGUMENT,
         "address");
  expect(push({"x", RONDEL_FLOAT32, 3, shape.data(), ones.data()}), RONDEL_INVALID_INPUT,
         "got 'x'");
  expect(rondel_stream_restore(stream, nullptr, 0), RONDEL_INVALID_SNAPSHOT, "got 0 bytes");
  for (const double seconds : {0.0, -1.0}) {
    rondel_stopper* stopper = nullptr;
    ASSERT_EQ(rondel_stopper_create(seconds, &stopper), RONDEL_OK);
    rondel_stopper_cancel(stopper);
    expect(push(one_step, stopper), seconds == 0 ? RONDEL_TIMED_OUT : RONDEL_CANCELLED, "the run");
    rondel_stopper_free(stopper);
  }
  EXPECT_EQ(outputs, nullptr);
}

TEST(CInterfaceStrings, GoInAndComeOutAloneAndInSequences) {
  // y = SequenceInsert(s, x), where s is a sequence of strings and x has strings.
  constexpr char kModel[] =
      "\010\010\072\074\012\031\012\001s\012\001x\022\001y\042\016SequenceInsert\022\000Z\015\012"
      "\001s\022\010\042\006\012\004\012\002\010\010Z\011\012\001x\022\004\012\002\010\010b\003\012"
      "\001yB\004\012\000\020\021";
  rondel_session* session = nullptr;
  ASSERT_EQ(rondel_session_open_bytes(kModel, sizeof(kModel) - 1, 1, nullptr, nullptr, &session),
            RONDEL_OK);
  std::string text("a\0b", 3);
  std::array<rondel_string, 2> strings{{{text.data(), text.size()}, {nullptr, 0}}};
  const std::int64_t one = 1;
  const std::int64_t two = 2;
  rondel_tensor item{nullptr, RONDEL_STRING, 0, nullptr, strings.data()};
  const std::array<rondel_tensor, 2> feeds{
      {{"s", RONDEL_SEQUENCE, 1, &one, &item}, {"x", RONDEL_STRING, 1, &two, strings.data()}}};
  rondel_tensors* outputs = nullptr;
  ASSERT_EQ(rondel_session_run(session, feeds.data(), 2, nullptr, &outputs), RONDEL_OK);
  rondel_session_close(session);
  const std::string fed = std::exchange(text, "gone");

  const rondel_tensor& y = *rondel_tensors_entries(outputs);
  ASSERT_EQ(y.dtype, RONDEL_SEQUENCE);
  ASSERT_EQ(y.shape[0], 2);
  const auto string_at = [&](int place, int index) {
    const rondel_tensor& own = static_cast<const rondel_tensor*>(y.data)[place];
    const rondel_string& found = static_cast<const rondel_string*>(own.data)[index];
    return std::string(found.data, found.size);
  };
  EXPECT_EQ(string_at(0, 0), fed);
  EXPECT_EQ(string_at(1, 0), fed);
  EXPECT_EQ(string_at(1, 1), "");
  rondel_tensors_free(outputs);
}

}  // namespace
}  // namespace rondel
