#include "audio.h"

#include <fmt/core.h>
#include <sndfile.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <vector>

#include "rondel/error.h"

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

}  // namespace

Audio parse_audio(std::string_view file) {
  MemoryFile memory{file};
  SF_VIRTUAL_IO io{MemoryFile::size, MemoryFile::seek, MemoryFile::read, nullptr, MemoryFile::tell};
  SF_INFO info{};
  const std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> sound(
      sf_open_virtual(&io, SFM_READ, &info, &memory), sf_close);
  // It grows with what really comes out, whatever length the header declares.
  const auto samples = std::make_shared<std::vector<float>>();
  const sf_count_t piece = sf_count_t{4096} * info.channels;
  for (sf_count_t got = piece; sound && got == piece && sf_error(sound.get()) == 0;) {
    const std::size_t before = samples->size();
    samples->resize(before + piece);
    got = sf_read_float(sound.get(), samples->data() + before, piece);
    samples->resize(before + got);
  }
  if (!sound || sf_error(sound.get()) != 0) {
    throw Error(ErrorCode::kInvalidInput,
                fmt::format("expected WAV or FLAC audio, got: {}", sf_strerror(sound.get())));
  }
  const std::int64_t rows = std::ssize(*samples) / info.channels;
  if (rows < info.frames && info.frames != SF_COUNT_MAX) {
    throw Error(ErrorCode::kInvalidInput,
                fmt::format("expected {} samples, got {}: it is cut short", info.frames, rows));
  }
  return {Tensor::borrow(DType::kFloat32, {rows, info.channels}, samples->data(), samples),
          info.samplerate};
}

}  // namespace rondel::cli
