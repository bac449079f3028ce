#include "onnx/save.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <limits>
#include <variant>
#include <vector>

#include "base/bfloat16.h"
#include "base/fail.h"
#include "base/function_ref.h"
#include "onnx/load.h"
#include "onnx/stored_weights.h"
#include "rondel_onnx.pb.h"

namespace rondel::onnx {
namespace {

using rondel_onnx::TensorProto;
using TensorVisitor = FunctionRef<void(TensorProto&)>;

void visit_sparse(rondel_onnx::SparseTensorProto& sparse, TensorVisitor visit) {
  if (sparse.has_values()) visit(*sparse.mutable_values());
  if (sparse.has_indices()) visit(*sparse.mutable_indices());
}

void visit_initializers(rondel_onnx::GraphProto& graph, TensorVisitor visit) {
  for (TensorProto& tensor : *graph.mutable_initializer()) visit(tensor);
  for (auto& sparse : *graph.mutable_sparse_initializer()) visit_sparse(sparse, visit);
}

void visit_tensors_within(google::protobuf::RepeatedPtrField<rondel_onnx::NodeProto>& nodes,
                          TensorVisitor visit) {
  for (auto& node : nodes) {
    for (auto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) visit(*attribute.mutable_t());
      if (attribute.has_sparse_tensor()) visit_sparse(*attribute.mutable_sparse_tensor(), visit);
      if (!attribute.has_g()) continue;
      visit_initializers(*attribute.mutable_g(), visit);
      visit_tensors_within(*attribute.mutable_g()->mutable_node(), visit);
    }
  }
}

// For bfloat16, the bytes are those of float32.
void set_elements(TensorProto& proto, std::span<const std::byte> bytes) {
  std::vector<std::uint16_t> narrow;
  if (proto.data_type() == TensorProto::BFLOAT16) {
    narrow.resize(bytes.size() / sizeof(float));
    std::transform(reinterpret_cast<const float*>(bytes.data()),
                   reinterpret_cast<const float*>(bytes.data()) + narrow.size(), narrow.begin(),
                   to_bfloat16);
    bytes = std::as_bytes(std::span(narrow));
  }
  if (proto.data_location() == TensorProto::EXTERNAL) proto.clear_data_location();
  proto.clear_external_data();
  proto.clear_float_data();
  proto.clear_double_data();
  proto.clear_int32_data();
  proto.mutable_raw_data()->assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

void store_weight(TensorProto& proto, const Tensor& weight) { set_elements(proto, weight.bytes()); }

// It stays sparse, with the elements that are not zero now.
void store_weight(rondel_onnx::SparseTensorProto& proto, const Tensor& weight) {
  const std::size_t size = size_of(weight.dtype());
  std::vector<std::byte> values;
  Shape places;
  for (Index place = 0; place < product(weight.shape()); ++place) {
    const std::span<const std::byte> element = weight.bytes().subspan(place * size, size);
    if (std::ranges::count(element, std::byte{0}) == std::ssize(element)) continue;
    values.insert(values.end(), element.begin(), element.end());
    places.push_back(place);
  }
  proto.mutable_indices()->clear_int64_data();
  set_elements(*proto.mutable_values(), values);
  set_elements(*proto.mutable_indices(), std::as_bytes(std::span(places)));
  for (TensorProto* part : {proto.mutable_values(), proto.mutable_indices()}) {
    part->clear_dims();
    part->add_dims(std::ssize(places));
  }
}

bool is_bfloat16(const TensorProto& proto) { return proto.data_type() == TensorProto::BFLOAT16; }
bool is_bfloat16(const rondel_onnx::SparseTensorProto& proto) {
  return is_bfloat16(proto.values());
}
bool is_bfloat16(const rondel_onnx::AttributeProto& proto) {
  return is_bfloat16(proto.t()) || is_bfloat16(proto.sparse_tensor());
}

void store_weight(rondel_onnx::AttributeProto& proto, const Tensor& weight) {
  if (proto.has_t()) return store_weight(*proto.mutable_t(), weight);
  if (proto.has_sparse_tensor()) return store_weight(*proto.mutable_sparse_tensor(), weight);
  const std::span<const float> floats = weight.values<float>();
  if (proto.type() == rondel_onnx::AttributeProto::FLOAT) return proto.set_f(floats[0]);
  proto.clear_floats();
  proto.mutable_floats()->Add(floats.begin(), floats.end());
}

// The outermost initializers come first.
void visit_tensors(rondel_onnx::ModelProto& proto, TensorVisitor visit) {
  visit_initializers(*proto.mutable_graph(), visit);
  visit_tensors_within(*proto.mutable_graph()->mutable_node(), visit);
  for (auto& function : *proto.mutable_functions())
    visit_tensors_within(*function.mutable_node(), visit);
}

// The entries that have not changed keep their places.
void store_properties(rondel_onnx::ModelProto& proto,
                      const std::map<std::string, std::string>& properties) {
  std::map<std::string, std::string> stored;
  for (const auto& entry : proto.metadata_props()) stored[entry.key()] = entry.value();
  auto& entries = *proto.mutable_metadata_props();
  const auto has_changed = [&](const std::string& key) {
    return !stored.contains(key) || !properties.contains(key) || stored[key] != properties.at(key);
  };
  entries.erase(std::remove_if(entries.begin(), entries.end(),
                               [&](const auto& entry) { return has_changed(entry.key()); }),
                entries.end());
  for (const auto& [key, value] : properties) {
    if (!has_changed(key)) continue;
    auto& entry = *entries.Add();
    entry.set_key(key);
    entry.set_value(value);
  }
}

bool is_worth_cutting(const TensorProto& tensor) {
  constexpr std::size_t kMinBytes = 1024;
  if (tensor.data_type() == TensorProto::STRING) return false;
  if (has_four_bits(tensor.data_type())) return tensor.data_location() == TensorProto::EXTERNAL;
  return tensor.data_location() == TensorProto::EXTERNAL || tensor.raw_data().size() >= kMinBytes ||
         (tensor.data_type() == TensorProto::FLOAT &&
          tensor.float_data_size() * sizeof(float) >= kMinBytes);
}

}  // namespace

std::shared_ptr<const ir::FileOutline> outline_of(std::span<const std::byte> bytes,
                                                  rondel_onnx::ModelProto& proto,
                                                  bool was_rewritten, TensorReader& tensors) {
  rondel_onnx::ModelProto original;
  if (was_rewritten && !parse_model(bytes, original)) return nullptr;
  rondel_onnx::ModelProto& file = was_rewritten ? original : proto;
  const auto& imported = proto.graph().initializer();
  const auto outline = std::make_shared<ir::FileOutline>();
  int count = 0;
  visit_tensors(file, [&](TensorProto& tensor) {
    const int place = count++;
    const ir::FileOutline::Cut* taken = tensors.raw_data().find(tensor.raw_data());
    if (taken != nullptr && tensor.data_location() != TensorProto::EXTERNAL) {
      outline->cuts[place] = *taken;
      return set_elements(tensor, {});
    }
    if (!is_worth_cutting(tensor)) return;
    try {
      outline->cuts[place] = {
          has_four_bits(tensor.data_type())
              ? tensors.four_bit_pairs(tensor)
              : tensors.recall(place < imported.size() ? imported[place] : tensor),
          !tensor.has_raw_data() && tensor.data_location() != TensorProto::EXTERNAL};
    } catch (const Error&) {
      return;  // The model does not use it, so it stays as it is.
    }
    set_elements(tensor, {});
  });
  visit_weights(file, [&](const std::string& name, StoredWeight stored, bool /*is_renamed*/) {
    if (std::visit([](const auto* message) { return is_bfloat16(*message); }, stored))
      outline->bfloat16_weights.insert(name);
  });
  outline->message = outline->cuts.empty()
                         ? std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size())
                         : file.SerializeAsString();
  return outline;
}

std::string file_of(const ir::Model& model, const NamedTensors& replaced) {
  const ir::FileOutline* outline = model.file_outline.get();
  rondel_onnx::ModelProto proto;
  if (outline == nullptr || !parse_model(std::as_bytes(std::span(outline->message)), proto))
    fail(ErrorCode::kUnsupported, "only a model that was loaded from one ONNX file can be saved");
  int count = 0;
  visit_tensors(proto, [&](TensorProto& tensor) {
    const auto cut = outline->cuts.find(count++);
    if (cut == outline->cuts.end()) return;
    if (!cut->second.was_float_data) return set_elements(tensor, cut->second.tensor.bytes());
    const std::span<const float> floats = cut->second.tensor.values<float>();
    tensor.clear_raw_data();
    tensor.mutable_float_data()->Add(floats.begin(), floats.end());
  });
  store_properties(proto, model.metadata.properties);
  NamedTensors pending = replaced;
  visit_weights(proto, [&](const std::string& name, StoredWeight stored, bool /*is_renamed*/) {
    if (const auto weight = pending.extract(name))
      std::visit([&](auto* message) { store_weight(*message, weight.mapped()); }, stored);
  });
  if (!pending.empty()) {
    fail(ErrorCode::kUnsupported,
         "weight {} is the default of a function's attribute, so it cannot be saved",
         quote(pending.begin()->first));
  }
  if (const std::size_t size = proto.ByteSizeLong(); size > std::numeric_limits<int>::max())
    fail(ErrorCode::kLimitExceeded, "expected a model of under 2 GiB to save, got {} bytes", size);
  return proto.SerializeAsString();
}

void write_file(const std::filesystem::path& path, const std::string& bytes) {
  static std::atomic<int> drafts = 0;
  const std::filesystem::path draft =
      fmt::format("{}.{}-{}.part", path.string(), getpid(), ++drafts);
  std::error_code error;
  std::ofstream file(draft, std::ios::binary);
  // A private file stays private.
  if (const auto old = std::filesystem::status(path, error); is_regular_file(old))
    std::filesystem::permissions(draft, old.permissions(), error);
  if (file.write(bytes.data(), std::ssize(bytes)).flush()) {
    std::filesystem::rename(draft, path, error);
    if (!error) return;
  } else {
    error.assign(errno, std::generic_category());
  }
  const std::string cause = error.message();
  std::filesystem::remove(draft, error);
  fail(ErrorCode::kIo, "cannot write {}: {}", quote(path.string()), cause);
}

}  // namespace rondel::onnx
