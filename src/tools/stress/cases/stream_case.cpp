#include "tools/stress/cases/case.h"

namespace rondel::stress {

StreamCase random_stream_case(std::uint32_t seed) {
  CaseBuilder b(seed);
  const std::int64_t batch = b.pick(1, 3);
  const std::int64_t features = b.pick(1, 8);
  Value x =
      b.input({"x", DType::kFloat32, {{{std::nullopt, "steps"}, {batch, ""}, {features, ""}}}});
  const char* types[] = {"LSTM", "GRU", "RNN"};
  for (std::int64_t width = features, layers = b.pick(1, 3); layers > 0; --layers) {
    const std::int64_t units = b.pick(1, 70);
    x = b.recurrent(x, {types[b.pick(0, 2)], width, units});
    width = units;
  }
  b.result(x);
  StreamCase made{b.build(), {}};
  const std::int64_t lengths[] = {b.pick(0, 3), b.pick(1, 40)};
  for (int left = b.pick(1, 8); left > 0; --left)
    made.chunks.push_back({{"x", b.uniform({lengths[b.pick(0, 1)], batch, features}, 1)}});
  return made;
}

}  // namespace rondel::stress
