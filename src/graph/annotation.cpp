#include "rondel/annotation.h"

#include "base/fail.h"

namespace rondel {
namespace {

const std::initializer_list<std::string_view> kSchemeNames{
    "none", "split_by_batch", "split_by_length", "shard", "shard_by_number"};

}  // namespace

Scheme scheme_from_name(std::string_view name) {
  return static_cast<Scheme>(position_of(name, kSchemeNames, "a scheme"));
}

std::string_view name_of(Scheme scheme) noexcept {
  return std::data(kSchemeNames)[static_cast<int>(scheme)];
}

DeviceType Annotation::device_type() const noexcept {
  if (device.empty() || device == "cpu") return DeviceType::kCpu;
  return device == "cuda" || device.starts_with("cuda:") ? DeviceType::kCuda : DeviceType::kBackend;
}

}  // namespace rondel
