// Prints when someone speaks in a recording, using Silero VAD (github.com/snakers4/silero-vad).
//
//   find_speech silero_vad.onnx speech.wav
#include <rondel/session.h>

#include <cstdio>
#include <sndfile.hh>
#include <stdexcept>
#include <vector>

namespace {

constexpr int kRate = 16000;
constexpr int kHop = 512;     // New samples a frame.
constexpr int kContext = 64;  // Samples repeated from the frame before.

void find_speech(const char* model, const char* recording) {
  SndfileHandle audio(recording);
  if (audio.error() != 0) throw std::runtime_error(audio.strError());
  if (audio.samplerate() != kRate || audio.channels() != 1) {
    throw std::runtime_error("expected mono audio at 16 kHz");
  }
  rondel::Stream stream = rondel::Session(model).stream({{"state", "stateN"}});
  std::vector<float> frame(kContext + kHop);
  const rondel::NamedTensors feeds{
      {"input",
       rondel::Tensor::borrow(rondel::DType::kFloat32, {1, kContext + kHop}, frame.data())},
      {"sr", rondel::Tensor::copy_of<std::int64_t>({}, {kRate})}};

  bool speaking = false;
  double seconds = 0;
  for (; audio.read(&frame[kContext], kHop) == kHop; seconds += double{kHop} / kRate) {
    const float probability = stream.push(feeds).at("output").values<float>()[0];
    // A lower bar for going on than for starting keeps a phrase in one piece.
    if (speaking != (probability > (speaking ? 0.35F : 0.5F))) {
      speaking = !speaking;
      std::printf(speaking ? "speech from %.2f s" : " to %.2f s\n", seconds);
    }
    std::copy(frame.end() - kContext, frame.end(), frame.begin());
  }
  if (speaking) std::printf(" to %.2f s\n", seconds);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw std::runtime_error("usage: find_speech silero_vad.onnx RECORDING");
    find_speech(argv[1], argv[2]);
    return 0;
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "find_speech: %s\n", error.what());
    return 1;
  }
}
