// A program written for ONNX Runtime, which runs the demo's model with and without rondel.
//   morse MODEL.onnx librondel_provider.so
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <exception>
#include <iostream>
#include <string_view>
#include <vector>

namespace {

std::vector<float> run(Ort::Env& env, const char* model, const Ort::SessionOptions& options) {
  Ort::Session session(env, model, options);
  const std::array<std::int64_t, 3> shape{200, 1, 1};
  std::vector<float> samples(shape[0]);
  for (std::size_t t = 0; t < samples.size(); ++t) samples[t] = t % 20 < 8 ? 1 : 0;
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const Ort::Value signal =
      Ort::Value::CreateTensor(memory, samples.data(), samples.size(), shape.data(), shape.size());
  const char* input = "signal";
  const char* output = "probabilities";
  const auto results = session.Run(Ort::RunOptions{}, &input, &signal, 1, &output, 1);
  const auto* first = results[0].GetTensorData<float>();
  return {first, first + results[0].GetTensorTypeAndShapeInfo().GetElementCount()};
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 3) {
    std::cerr << "usage: morse MODEL.onnx librondel_provider.so\n";
    return 2;
  }
  Ort::Env env;
  Ort::SessionOptions options;
  const std::vector<float> alone = run(env, arguments[1], options);

  // This is all that a program adds.
  env.RegisterExecutionProviderLibrary("rondel", arguments[2]);
  for (const Ort::ConstEpDevice& device : env.GetEpDevices()) {
    if (device.EpName() == std::string_view("RondelExecutionProvider"))
      options.AppendExecutionProvider_V2(env, {device}, Ort::KeyValuePairs{});
  }

  // With this, the session fails unless rondel takes the whole model.
  options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  const std::vector<float> with_rondel = run(env, arguments[1], options);
  const bool agree = std::equal(alone.begin(), alone.end(), with_rondel.begin(), with_rondel.end(),
                                [](float a, float b) { return std::abs(a - b) < 1e-4F; });
  std::cout << alone.size() << (agree ? " values agree\n" : " values, which differ\n");
  return agree ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
