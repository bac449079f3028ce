// Changes a model as a model. Most changes to its bytes would only exercise protobuf's parser.
#include <cstring>
#include <limits>
#include <random>

#include "rondel/model.h"
#include "rondel_onnx.pb.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace {

namespace pb = rondel_onnx;

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  int below(int count) { return static_cast<int>(random_() % count); }

  void change(pb::ModelProto& model) {
    if (model.opset_import_size() > 0 && below(20) == 0)
      return model.mutable_opset_import(0)->set_version(7 + below(23));
    change(*model.mutable_graph());
  }

 private:
  template <class List>
  auto& one_of(List& list) {
    return list.empty() ? *list.Add() : list[below(list.size())];
  }

  std::int64_t integer() {
    if (below(5) > 0) return below(9) - 3;
    const std::int64_t large = std::numeric_limits<std::int64_t>::max() >> below(62);
    return below(2) == 0 ? large : -large - 1;
  }

  float number() {
    using Float = std::numeric_limits<float>;
    constexpr float kOdd[] = {
        0, 0.5F, 1e-30F, 1e30F, Float::infinity(), -Float::infinity(), Float::quiet_NaN()};
    return below(2) == 0 ? kOdd[below(std::size(kOdd))] : static_cast<float>(integer());
  }

  void change(google::protobuf::RepeatedField<std::int64_t>& list) {
    if (below(4) == 0) return list.Resize(below(list.size() + 2), 1);
    one_of(list) = integer();
  }

  void change(std::string& text) {
    const std::size_t size = text.size();
    text.resize(size + 8);
    text.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(text.data()), size, text.size()));
  }

  void change(pb::TensorProto& tensor) {
    std::string& bytes = *tensor.mutable_raw_data();
    const std::size_t size = tensor.data_type() == pb::TensorProto::INT64 ? 8 : 4;
    if (bytes.size() < size || below(3) == 0) {
      change(*tensor.mutable_dims());
      std::size_t total = size;
      for (const std::int64_t extent : tensor.dims()) total *= extent;
      return bytes.resize(total % 4096);
    }
    const std::int64_t whole = integer();
    const float real = number();
    std::memcpy(
        &bytes[below(bytes.size() / size) * size],
        tensor.data_type() == pb::TensorProto::FLOAT ? static_cast<const void*>(&real) : &whole,
        size);
  }

  void change(pb::AttributeProto& attribute) {
    if (attribute.has_g()) return change(*attribute.mutable_g());
    if (attribute.has_t()) return change(*attribute.mutable_t());
    if (attribute.has_s()) return change(*attribute.mutable_s());
    if (attribute.has_f()) return attribute.set_f(number());
    if (attribute.type() == pb::AttributeProto::INTS) return change(*attribute.mutable_ints());
    attribute.set_i(integer());
  }

  void change(pb::ValueInfoProto& info) {
    auto& type = *info.mutable_type()->mutable_tensor_type();
    auto& dimensions = *type.mutable_shape()->mutable_dim();
    const int choice = below(8);
    if (choice == 0) return type.set_elem_type(1 + below(13));
    if (choice == 1 && !dimensions.empty()) return dimensions.RemoveLast();
    (choice == 2 ? *dimensions.Add() : one_of(dimensions))
        .set_dim_value(below(2) == 0 ? below(3) : below(40));
  }

  std::string name_in(pb::GraphProto& graph) {
    const int choice = below(7);
    if (choice < 2 && graph.input_size() > 0) return one_of(*graph.mutable_input()).name();
    if (choice < 4 && graph.initializer_size() > 0)
      return one_of(*graph.mutable_initializer()).name();
    return choice < 6 ? one_of(*one_of(*graph.mutable_node()).mutable_output()) : "";
  }

  void add_attribute(pb::NodeProto& node) {
    const auto row = std::ranges::find(table_, node.op_type(), &rondel::OperatorInfo::name);
    if (row == table_.end() || row->attributes.empty()) return;
    const std::string_view rest =
        row->attributes.substr(row->attributes.rfind(' ', below(row->attributes.size())) + 1);
    pb::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(std::string(rest.substr(0, rest.find(' '))));
    attribute.set_type(below(2) == 0 ? pb::AttributeProto::INT : pb::AttributeProto::INTS);
    attribute.set_i(integer());
    for (int count = below(5); count > 0; --count) attribute.add_ints(below(4));
  }

  void change(pb::GraphProto& graph) {
    pb::NodeProto& node = one_of(*graph.mutable_node());
    const int choice = below(16);
    if (choice < 4 && node.attribute_size() > 0) return change(one_of(*node.mutable_attribute()));
    if (choice < 7 && graph.initializer_size() > 0)
      return change(one_of(*graph.mutable_initializer()));
    if (choice < 10) return change(one_of(*graph.mutable_input()));
    if (choice == 10) return add_attribute(node);
    if (choice == 11) return node.set_op_type(std::string(table_[below(table_.size())].name));
    if (choice == 12) return one_of(*graph.mutable_output()).set_name(name_in(graph));
    if (choice == 13 && node.input_size() > 0) return node.mutable_input()->RemoveLast();
    std::string name = name_in(graph);
    (choice == 14 ? *node.add_input() : one_of(*node.mutable_input())) = std::move(name);
  }

  std::minstd_rand random_;
  static inline const std::vector<rondel::OperatorInfo> table_ = rondel::operator_table();
};

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t most, unsigned seed) {
  Mutator mutator(seed);
  pb::ModelProto model;
  if (mutator.below(5) > 0 && model.ParseFromArray(data, static_cast<int>(size))) {
    mutator.change(model);
    if (model.SerializeToArray(data, static_cast<int>(most))) return model.ByteSizeLong();
  }
  return LLVMFuzzerMutate(data, size, most);
}
