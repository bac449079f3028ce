#include "audio.h"

#include <fmt/core.h>
#include <mpg123.h>
#include <sndfile.h>
#include <soxr.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "audio_ends.h"
#include "refuse_input.h"

namespace rondel::cli {
namespace {

struct MemoryFile {
  static MemoryFile& of(void* self) { return *static_cast<MemoryFile*>(self); }

  static sf_count_t size(void* self) { return std::ssize(of(self).bytes); }
  static sf_count_t tell(void* self) { return of(self).at; }
  static sf_count_t seek(sf_count_t offset, int whence, void* self) {
    const sf_count_t from = whence == SEEK_SET ? 0 : (whence == SEEK_CUR ? tell(self) : size(self));
    return of(self).at = from + std::clamp(offset, -from, size(self) - from);
  }
  static sf_count_t read(void* to, sf_count_t count, void* self) {
    const auto copied =
        static_cast<sf_count_t>(of(self).bytes.copy(static_cast<char*>(to), count, of(self).at));
    of(self).at += copied;
    return copied;
  }

  std::string_view bytes;
  sf_count_t at = 0;
};

// `declared` is the count of samples that the file's header gives, or 0 if it gives none.
Audio whole_recording(std::vector<float> decoded, int channels, int rate, std::int64_t declared) {
  const auto samples = std::make_shared<std::vector<float>>(std::move(decoded));
  const std::int64_t rows = std::ssize(*samples) / channels;
  if (rows < declared)
    refuse_input("the recording is cut off: expected {} samples, got {}", declared, rows);
  if (rows == 0) refuse_input("expected a recording, got one with no samples");
  return {Tensor::borrow(DType::kFloat32, {rows, channels}, samples->data(), samples), rate};
}

// libsndfile guesses the length of an MP3 file that declares none, and stops there even if more
// follows. So its decoder, libmpg123, is called directly.
Audio decode_mp3(std::string_view file, int channels, int rate) {
  const std::unique_ptr<mpg123_handle, decltype(&mpg123_delete)> owner(mpg123_new(nullptr, nullptr),
                                                                       mpg123_delete);
  mpg123_handle* decoder = owner.get();
  const auto check = [&](int status) {
    if (status != MPG123_OK) refuse_input("the recording is damaged: {}", mpg123_strerror(decoder));
  };
  check(mpg123_param(decoder, MPG123_ADD_FLAGS, MPG123_QUIET, 0));
  check(mpg123_param(decoder, MPG123_RESYNC_LIMIT, -1, 0));  // A tag at the end may be large.
  check(mpg123_format_none(decoder));
  check(mpg123_format(decoder, rate, channels, MPG123_ENC_FLOAT_32));
  check(mpg123_open_feed(decoder));
  check(mpg123_feed(decoder, reinterpret_cast<const unsigned char*>(file.data()), file.size()));
  std::vector<float> samples;
  std::int64_t declared = 0;
  std::size_t end = 0;  // Of the last whole frame.
  for (;;) {
    unsigned char* piece = nullptr;
    std::size_t bytes = 0;
    const int status = mpg123_decode_frame(decoder, nullptr, &piece, &bytes);
    if (status == MPG123_NEED_MORE || status == MPG123_DONE) break;
    if (status == MPG123_NEW_FORMAT) {
      declared = mpg123_length(decoder);
      continue;
    }
    check(status);
    const auto* first = reinterpret_cast<const float*>(piece);
    samples.insert(samples.end(), first, first + bytes / sizeof(float));
    mpg123_frameinfo frame{};
    check(mpg123_info(decoder, &frame));
    end = mpg123_framepos(decoder) + frame.framesize;
  }
  // Every frame starts with this byte, and no tag does.
  if (end < file.size() && file[end] == '\xFF' && std::ssize(samples) != declared * channels)
    refuse_input("the recording is cut off: it ends in the middle of a frame");
  return whole_recording(std::move(samples), channels, rate, declared);
}

}  // namespace

std::optional<Audio> parse_audio(std::string_view file) {
  if (file.starts_with("OggS")) check_ogg_pages(file);
  MemoryFile memory{file};
  SF_VIRTUAL_IO io{MemoryFile::size, MemoryFile::seek, MemoryFile::read, nullptr, MemoryFile::tell};
  SF_INFO info{};
  const std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> sound(
      sf_open_virtual(&io, SFM_READ, &info, &memory), sf_close);
  const auto check = [&] {
    if (sf_error(sound.get()) != 0)
      refuse_input("the recording is damaged or cut off: {}", sf_strerror(sound.get()));
  };
  if (!sound && sf_error(nullptr) == SF_ERR_UNRECOGNISED_FORMAT) return std::nullopt;
  check();
  if ((info.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_MPEG)
    return decode_mp3(file, info.channels, info.samplerate);
  std::array<char, 16384> log{};
  sf_command(sound.get(), SFC_GET_LOG_INFO, log.data(), log.size());
  check_audio_end(file, log.data(), info.frames);

  // It grows with what really comes out, whatever length the header declares.
  std::vector<float> samples;
  const sf_count_t piece = sf_count_t{4096} * info.channels;
  for (sf_count_t got = piece; got == piece; check()) {
    const std::size_t before = samples.size();
    samples.resize(before + piece);
    got = sf_read_float(sound.get(), samples.data() + before, piece);
    samples.resize(before + got);
  }
  return whole_recording(std::move(samples), info.channels, info.samplerate,
                         info.frames == SF_COUNT_MAX ? 0 : info.frames);
}

Audio mixed_down(const Audio& audio) {
  const std::int64_t channels = audio.samples.shape()[1];
  Tensor mono(DType::kFloat32, {audio.samples.shape()[0], 1});
  const float* row = audio.samples.values<float>().data();
  for (float& sample : mono.mutable_values<float>()) {
    sample = static_cast<float>(std::accumulate(row, row + channels, 0.0) / channels);
    row += channels;
  }
  return {mono, audio.rate};
}

Audio resampled(const Audio& audio, int rate, std::int64_t max_bytes) {
  const std::int64_t channels = audio.samples.shape()[1];
  const double rows = std::max(1.0, std::round(1.0 * audio.samples.shape()[0] * rate / audio.rate));
  if (rows * channels * sizeof(float) > static_cast<double>(max_bytes)) {
    throw Error(ErrorCode::kLimitExceeded,
                fmt::format("from {} Hz to {} Hz, the recording would pass max_tensor_bytes, {}",
                            audio.rate, rate, max_bytes));
  }
  Tensor result = Tensor::zeros(DType::kFloat32, {static_cast<std::int64_t>(rows), channels});
  const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
  if (const soxr_error_t error =
          soxr_oneshot(audio.rate, rate, channels, audio.samples.bytes().data(),
                       audio.samples.shape()[0], nullptr, result.mutable_bytes().data(),
                       result.shape()[0], nullptr, nullptr, &quality, nullptr))
    refuse_input("cannot resample from {} Hz to {} Hz: {}", audio.rate, rate, error);
  return {result, rate};
}

}  // namespace rondel::cli
