#include "onnx/file_reader.h"

#include <fmt/format.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include <unistd.h>
#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>
#include <limits>
#include <optional>
#include <utility>

#include "base/fail.h"
#include "base/weight_arena.h"
#include "base/weight_store.h"
#include "rondel_onnx.pb.h"

namespace rondel::onnx {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;
using rondel_onnx::TensorProto;

constexpr std::size_t kStartBytes = 24;

// The messages on the way from a model to its tensors.
enum class Message : std::uint8_t { kModel, kFunction, kGraph, kNode, kAttribute, kTensor };

struct Nesting {
  Message outer;
  int field;
  Message inner;
};

constexpr std::array kNestings{
    Nesting{Message::kModel, rondel_onnx::ModelProto::kGraphFieldNumber, Message::kGraph},
    Nesting{Message::kModel, rondel_onnx::ModelProto::kFunctionsFieldNumber, Message::kFunction},
    Nesting{Message::kFunction, rondel_onnx::FunctionProto::kNodeFieldNumber, Message::kNode},
    Nesting{Message::kGraph, rondel_onnx::GraphProto::kNodeFieldNumber, Message::kNode},
    Nesting{Message::kGraph, rondel_onnx::GraphProto::kInitializerFieldNumber, Message::kTensor},
    Nesting{Message::kNode, rondel_onnx::NodeProto::kAttributeFieldNumber, Message::kAttribute},
    Nesting{Message::kAttribute, rondel_onnx::AttributeProto::kTFieldNumber, Message::kTensor},
    Nesting{Message::kAttribute, rondel_onnx::AttributeProto::kGFieldNumber, Message::kGraph}};

// The fields of a tensor that stand before its elements.
struct TensorHeader {
  void note(int field, std::uint64_t number) noexcept {
    if (field == TensorProto::kDataTypeFieldNumber) type = number;
    if (field == TensorProto::kDimsFieldNumber) elements *= number;
  }

  // Whether a field holds all the elements, as they lie in memory, for the types that weights have.
  [[nodiscard]] bool are_large_elements(int field, std::uint64_t bytes) const noexcept {
    if (bytes < WeightStore::kMinBytes) return false;
    if (field == TensorProto::kFloatDataFieldNumber)
      return type == TensorProto::FLOAT && bytes == elements * sizeof(float);
    return field == TensorProto::kRawDataFieldNumber &&
           (type == TensorProto::FLOAT || type == TensorProto::FLOAT16 ||
            type == TensorProto::INT8 || type == TensorProto::UINT8);
  }

  std::uint64_t type = TensorProto::UNDEFINED;
  std::uint64_t elements = 1;
};

// Copies a file's fields to its `message`, all but the large raw data.
class FieldCopier {
 public:
  FieldCopier(CodedInputStream& in, ModelFile& file) : in_(in), file_(file), out_(file.message) {}

  // The next `length` bytes. False unless they are whole fields.
  bool copy_message(Message message, int length, int depth) {
    const CodedInputStream::Limit outer = in_.PushLimit(length);
    TensorHeader header;
    while (in_.BytesUntilLimit() > 0) {
      const std::uint32_t tag = in_.ReadTag();
      const int field = WireFormatLite::GetTagFieldNumber(tag);
      std::uint64_t number = 0;
      if (field == 0) return false;
      if (WireFormatLite::GetTagWireType(tag) == WireFormatLite::WIRETYPE_VARINT) {
        if (!in_.ReadVarint64(&number)) return false;
        put_number(tag);
        put_number(number);
        if (message == Message::kTensor) header.note(field, number);
      } else if (WireFormatLite::GetTagWireType(tag) != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
        if (!copy_other_field(tag)) return false;
      } else {
        if (!in_.ReadVarint64(&number) || std::cmp_greater(number, in_.BytesUntilLimit()))
          return false;
        const auto size = static_cast<int>(number);
        if (!(header.are_large_elements(field, number) ? take_elements(field, size)
                                                       : copy_contents(message, tag, size, depth)))
          return false;
      }
    }
    in_.PopLimit(outer);
    return true;
  }

 private:
  // Tensors that lie deeper are left to protobuf.
  static constexpr int kMaxDepth = 32;

  void put_number(std::uint64_t number) {
    std::array<std::uint8_t, 10> bytes{};
    out_.append(bytes.data(), CodedOutputStream::WriteVarint64ToArray(number, bytes.data()));
  }

  bool copy_other_field(std::uint32_t tag) {
    std::string field;
    {
      google::protobuf::io::StringOutputStream sink(&field);
      CodedOutputStream coded(&sink);
      if (!WireFormatLite::SkipField(&in_, tag, &coded)) return false;
    }
    out_ += field;
    return true;
  }

  bool copy_contents(Message message, std::uint32_t tag, int length, int depth) {
    const bool is_large = std::cmp_greater_equal(length, WeightStore::kMinBytes);
    const int field = WireFormatLite::GetTagFieldNumber(tag);
    put_number(tag);
    const std::size_t length_at = out_.size();
    put_number(length);
    const std::size_t first = out_.size();
    const auto* nesting = std::ranges::find_if(
        kNestings, [&](const Nesting& n) { return n.outer == message && n.field == field; });
    if (!is_large || nesting == kNestings.end() || depth == kMaxDepth) {
      out_.resize(first + length);
      return in_.ReadRaw(out_.data() + first, length);
    }
    if (!copy_message(nesting->inner, length, depth + 1)) return false;
    // The new length takes as many bytes as the old one, since a varint may have leading zeros.
    std::size_t rest = out_.size() - first;
    for (std::size_t at = length_at; at < first; ++at, rest >>= 7)
      out_[at] = static_cast<char>((rest & 0x7F) | (at + 1 < first ? 0x80 : 0));
    return true;
  }

  bool take_elements(int field, int length) {
    const bool is_float_data = field == TensorProto::kFloatDataFieldNumber;
    Tensor elements = is_float_data ? arena_.allocate(DType::kFloat32, {length / 4})
                                    : arena_.allocate(DType::kUint8, {length});
    if (!in_.ReadRaw(elements.mutable_bytes().data(), length)) return false;
    WeightStore::adopt(elements);
    const std::string reference = file_.raw_data.add({std::move(elements), is_float_data});
    put_number(WireFormatLite::MakeTag(TensorProto::kRawDataFieldNumber,
                                       WireFormatLite::WIRETYPE_LENGTH_DELIMITED));
    put_number(reference.size());
    out_ += reference;
    return true;
  }

  CodedInputStream& in_;
  ModelFile& file_;
  std::string& out_;
  WeightArena arena_;
};

// Takes each block's checksum while the block is in the cache.
class DigestedFile final : public google::protobuf::io::CopyingInputStream {
 public:
  DigestedFile(std::istream& stream, ModelFile& file) : stream_(stream), file_(file) {}

  int Read(void* buffer, int size) override {
    const std::size_t wanted = std::min<std::size_t>(size, file_.size - done_);
    stream_.read(static_cast<char*>(buffer), static_cast<std::streamsize>(wanted));
    const std::string_view block(static_cast<const char*>(buffer), stream_.gcount());
    if (done_ == 0) file_.start = block.substr(0, kStartBytes);
    file_.digest.add(std::as_bytes(std::span(block)));
    done_ += block.size();
    return static_cast<int>(block.size());
  }

 private:
  std::istream& stream_;
  ModelFile& file_;
  std::size_t done_ = 0;
};

ModelFile file_of_size(std::uintmax_t bytes) {
  if (bytes >= std::numeric_limits<int>::max()) {
    fail(ErrorCode::kLimitExceeded,
         "expected an ONNX model of under 2 GiB, apart from external data, got {} bytes", bytes);
  }
  ModelFile file;
  file.size = bytes;
  return file;
}

void copy_fields(google::protobuf::io::ZeroCopyInputStream& source, ModelFile& file) {
  CodedInputStream in(&source);
  file.is_whole =
      FieldCopier(in, file).copy_message(Message::kModel, static_cast<int>(file.size), 0);
}

}  // namespace

std::string RawData::add(ir::FileOutline::Cut elements) {
  if (prefix_.empty()) {
    // Making a std::random_device takes longer than loading a small model.
    std::array<std::uint64_t, 2> random{};
    if (getentropy(random.data(), sizeof random) != 0)
      fail(ErrorCode::kIo, "the system gives no random numbers");
    prefix_ = fmt::format("{:016x}{:016x}", random[0], random[1]);
  }
  taken_.push_back(std::move(elements));
  return prefix_ + std::to_string(taken_.size() - 1);
}

const ir::FileOutline::Cut* RawData::find(std::string_view raw_data) const {
  if (prefix_.empty() || !raw_data.starts_with(prefix_)) return nullptr;
  std::size_t index = 0;
  std::from_chars(raw_data.data() + prefix_.size(), raw_data.data() + raw_data.size(), index);
  return &taken_.at(index);
}

ModelFile read_model_file(const std::filesystem::path& path) {
  constexpr int kBlockBytes = 64 * 1024;
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (!error) {
    ModelFile file = file_of_size(size);
    if (std::ifstream stream(path, std::ios::binary); stream) {
      DigestedFile digested(stream, file);
      google::protobuf::io::CopyingInputStreamAdaptor blocks(&digested, kBlockBytes);
      copy_fields(blocks, file);
      if (!stream.bad()) return file;
    }
    error.assign(errno, std::generic_category());
  }
  fail(ErrorCode::kIo, "expected a readable ONNX file, got: {}", error.message());
}

ModelFile read_model_file(std::span<const std::byte> bytes) {
  ModelFile file = file_of_size(bytes.size());
  file.start = std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size())
                   .substr(0, kStartBytes);
  file.digest.add(bytes);
  google::protobuf::io::ArrayInputStream blocks(bytes.data(), static_cast<int>(bytes.size()));
  copy_fields(blocks, file);
  return file;
}

}  // namespace rondel::onnx
