// Advances eight streams of the demo's model together, and moves one to another session.
//
//   cmake -B build && cmake --build build
//   build/many_streams ../demo/morse.onnx
#include <rondel/session.h>

#include <algorithm>
#include <cstdio>
#include <vector>

namespace {

rondel::NamedTensors chunk_for(int listener) {
  rondel::Tensor signal(rondel::DType::kFloat32, {16, 1, 1});
  for (int step = 0; float& level : signal.mutable_values<float>())
    level = static_cast<float>(step++ / (listener + 1) % 2);
  return {{"signal", signal}};
}

void listen(const char* model) {
  std::vector<rondel::Stream> streams(8, rondel::Session(model).stream());
  std::vector<rondel::Stream*> ready;
  std::vector<rondel::NamedTensors> feeds;
  for (int listener = 0; rondel::Stream & stream : streams) {
    ready.push_back(&stream);
    feeds.push_back(chunk_for(listener++));
  }
  std::printf("%zu streams advanced\n", rondel::push_streams(ready, feeds).size());

  // This could be another process, or another machine.
  rondel::Stream moved = rondel::Session(model).stream();
  moved.restore(streams[3].snapshot());
  const rondel::Tensor here = rondel::push_streams(ready, feeds)[3].at("probabilities");
  const rondel::Tensor there = moved.push(feeds[3]).at("probabilities");
  std::printf("the restored stream %s\n",
              std::ranges::equal(here.bytes(), there.bytes()) ? "agrees" : "differs");
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw std::runtime_error("usage: many_streams morse.onnx");
    listen(argv[1]);
    return 0;
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "many_streams: %s\n", error.what());
    return 1;
  }
}
