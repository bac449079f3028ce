#include "audio_writer.h"

#include <fmt/format.h>
#include <sndfile.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <optional>
#include <vector>

#include "element_types.h"
#include "refuse_input.h"
#include "text_files.h"

namespace rondel::cli {
namespace {

constexpr std::int64_t kMaxChannels = 8;

// How the samples lie in an output, or in each of its frames.
struct SampleLayout {
  const RunOutput* output = nullptr;
  std::int64_t length = 1;
  std::int64_t channels = 1;
  bool channels_first = false;
};

// Samples have one long axis, and at most one short axis for channels.
std::optional<SampleLayout> as_samples(const RunOutput& output, bool is_stacked) {
  const DType dtype = output.values.dtype();
  Shape extents(output.values.shape().begin() + (is_stacked ? 1 : 0), output.values.shape().end());
  std::erase(extents, 1);
  if ((kind_of(dtype) != 'f' && dtype != DType::kInt16) || extents.size() > 2 ||
      output.timing == RunOutput::Timing::kAtTheEnd || extent_of(extents) == 0)
    return std::nullopt;
  const bool channels_first = extents.size() == 2 && extents[0] < extents[1];
  extents.resize(2, 1);
  const SampleLayout layout{&output, std::ranges::max(extents), std::ranges::min(extents),
                            channels_first};
  return layout.channels <= kMaxChannels ? std::optional(layout) : std::nullopt;
}

// Where the input was a recording, an output that is not as long as it would play at a wrong speed.
SampleLayout find_samples(const RunResult& result, const InputFiles::value_type* recording) {
  std::vector<SampleLayout> found;
  std::optional<SampleLayout> longest;
  const bool is_stacked = !result.frames.empty();
  const std::int64_t expected = recording == nullptr ? 0
                                : is_stacked         ? result.frames.at(recording->first).hop
                                                     : recording->second.values.shape()[0];
  // Convolutions without padding lose a little at the ends of a whole recording.
  const std::int64_t slack = recording == nullptr || is_stacked
                                 ? 0
                                 : std::min<std::int64_t>(expected / 4, recording->second.rate / 4);
  for (const RunOutput& output : result.outputs) {
    const std::optional<SampleLayout> layout = as_samples(output, is_stacked);
    if (!layout) continue;
    if (!longest || layout->length > longest->length) longest = layout;
    if (recording != nullptr ? std::abs(layout->length - expected) <= slack
                             : extent_of(output.values.shape()) > 1)
      found.push_back(*layout);
  }
  if (found.size() == 1) return found[0];
  if (found.size() > 1) {
    refuse_input("outputs {:?} and {:?} could both be the samples: name one with --select",
                 found[0].output->name, found[1].output->name);
  }
  if (!longest || longest->length == 1)
    refuse_input("no output has the shape of samples: write a .csv or .npz file");
  if (is_stacked) {
    refuse_input(
        "output {0:?} has {1} values for each hop of {2} samples: if they are samples, give --hop "
        "{1}",
        longest->output->name, longest->length, expected);
  }
  refuse_input(
      "output {:?} has {} values for {} samples, so it is no recording at the model's rate: write "
      "a .npz file",
      longest->output->name, longest->length, expected);
}

// The first `rows` samples, with their channels side by side and full scale as 1.
std::vector<float> interleaved(const SampleLayout& layout, std::int64_t rows, bool must_fit) {
  const Tensor& values = layout.output->values;
  const double scale = values.dtype() == DType::kInt16 ? 1.0 / 32768 : 1;
  std::vector<float> samples;
  samples.reserve(rows * layout.channels);
  visit_elements(values.dtype(), [&]<class T>(T) {
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::int64_t within = row % layout.length;
      for (std::int64_t channel = 0; channel < layout.channels; ++channel) {
        const std::int64_t at = layout.channels_first ? channel * layout.length + within
                                                      : within * layout.channels + channel;
        const auto sample = element_at<T>(values, (row - within) * layout.channels + at);
        samples.push_back(static_cast<float>(scale * static_cast<double>(sample)));
      }
    }
  });
  for (const float sample : samples) {
    if (!std::isfinite(sample))
      refuse_input("output {:?} holds {}, which is no sample", layout.output->name, sample);
    if (must_fit && std::abs(sample) > 1) {
      refuse_input("output {:?} reaches {}, which FLAC would clip to full scale: write a .wav file",
                   layout.output->name, sample);
    }
  }
  return samples;
}

}  // namespace

void write_audio(const std::string& path, const RunResult& result, const RunInputs& inputs,
                 bool as_flac) {
  const auto found =
      std::ranges::find_if(inputs.files, [](const auto& file) { return file.second.is_audio(); });
  const InputFiles::value_type* recording = found != inputs.files.end() ? &*found : nullptr;
  const SampleLayout layout = find_samples(result, recording);
  std::int64_t rows = extent_of(layout.output->values.shape()) / layout.channels;
  // What follows the recording's end came from the silence that filled its last frame.
  if (recording != nullptr && !result.frames.empty())
    rows = std::min(rows, recording->second.values.shape()[0]);
  const std::vector<float> samples = interleaved(layout, rows, as_flac);

  SF_INFO info{};
  info.samplerate = inputs.rate.value_or(0);
  info.channels = static_cast<int>(layout.channels);
  const bool needs_long_lengths = samples.size() * sizeof(float) > 0xFFFF0000;
  info.format = as_flac ? SF_FORMAT_FLAC | SF_FORMAT_PCM_24
                        : (needs_long_lengths ? SF_FORMAT_RF64 : SF_FORMAT_WAV) | SF_FORMAT_FLOAT;
  replace_file_by_name(path, [&](const std::string& draft) -> std::string {
    std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> sound(sf_open(draft.c_str(), SFM_WRITE, &info),
                                                      sf_close);
    if (!sound) return sf_strerror(nullptr);
    // With this, 1 becomes the largest sample, and the others are scaled as reading scales them.
    sf_command(sound.get(), SFC_SET_CLIPPING, nullptr, SF_TRUE);
    sf_command(sound.get(), SFC_SET_ADD_PEAK_CHUNK, nullptr,
               SF_FALSE);  // It holds the time of day.
    if (sf_writef_float(sound.get(), samples.data(), rows) != rows) return sf_strerror(sound.get());
    const int status = sf_close(sound.release());
    return status == 0 ? "" : sf_error_number(status);
  });
}

}  // namespace rondel::cli
