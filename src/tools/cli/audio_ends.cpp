#include "audio_ends.h"

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <optional>

#include "refuse_input.h"

namespace rondel::cli {
namespace {

// The number that follows the first `label` in the text.
std::optional<std::int64_t> number_after(std::string_view text, std::string_view label) {
  const std::size_t at = text.find(label);
  if (at == text.npos) return std::nullopt;
  std::int64_t number = 0;
  const auto read =
      std::from_chars(text.data() + at + label.size(), text.data() + text.size(), number);
  return read.ec == std::errc{} ? std::optional(number) : std::nullopt;
}

// A program that writes to a pipe cannot know the length, and puts about 2^31 or 2^32 in its place.
bool is_a_placeholder(std::int64_t bytes) {
  return (bytes >= 0x7F000000 && bytes <= 0x80000100) ||
         (bytes >= 0xFFFF0000 && bytes <= 0x100000100);
}

// Where a length passes the file's end, the log has a line such as "data : 900 (should be 400)".
// Returns whether the log mentions any of the chunks.
bool check_chunks(std::string_view log, std::initializer_list<std::string_view> labels,
                  std::int64_t slack_bytes) {
  return std::ranges::any_of(labels, [&](std::string_view label) {
    std::string_view line = log.substr(std::min(log.size(), log.find(label)));
    line = line.substr(0, line.find('\n'));
    const std::int64_t declared = number_after(line, label).value_or(0);
    const std::int64_t present = number_after(line, "(should be ").value_or(declared);
    if (declared - slack_bytes > present && !is_a_placeholder(declared))
      refuse_input("the recording is cut off: expected {} bytes, got {}", declared, present);
    return !line.empty();
  });
}

}  // namespace

// An Ogg file declares no length, but marks the page that ends each of its streams.
void check_ogg_pages(std::string_view file) {
  constexpr std::size_t kHeaderBytes = 27;
  constexpr int kFirstPage = 2;
  constexpr int kLastPage = 4;
  bool has_ended = false;
  while (file.starts_with("OggS") && file.size() >= kHeaderBytes) {
    const std::size_t segments = static_cast<unsigned char>(file[kHeaderBytes - 1]);
    std::size_t bytes = kHeaderBytes + segments;
    for (const char size : file.substr(kHeaderBytes, segments))
      bytes += static_cast<unsigned char>(size);
    if (has_ended && (file[5] & kFirstPage) != 0)
      refuse_input(
          "expected one recording, got several in a chain: convert the file to FLAC or WAV");
    if (bytes > file.size()) break;
    has_ended = (file[5] & kLastPage) != 0;
    file.remove_prefix(bytes);
  }
  if (!has_ended) refuse_input("the recording is cut off or damaged: its last page is missing");
}

void check_audio_end(std::string_view file, std::string_view log, std::int64_t samples) {
  // The length of the whole file is only the second choice, since some programs get it a little
  // wrong and since a tag after the samples does not matter.
  if (!check_chunks(log, {"data : ", " SSND : ", "Data Size   : ", " BODY : "}, 0) ||
      file.starts_with("riff") || file.starts_with("RF64"))
    check_chunks(log, {"RIFF : ", "RIFX : ", "FORM : ", "riff : ", "Riff size : "}, 8);
  const auto declared = file.starts_with("NIST_1A")
                            ? number_after(file.substr(0, 1024), "sample_count -i ")
                            : number_after(log, "'ds64' chunk of ");
  if (declared.value_or(0) > samples)
    refuse_input("the recording is cut off: expected {} samples, got {}", declared.value_or(0),
                 samples);
  if (log.find("Seems to be a truncated file") != log.npos)
    refuse_input("the recording is cut off");
}

}  // namespace rondel::cli
