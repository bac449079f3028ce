// The entry points of the plugin, and the two objects through which ONNX Runtime calls it.
#include <algorithm>
#include <charconv>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "fused_node.h"
#include "ort_api.h"
#include "selection.h"

namespace rondel::provider {
namespace {

constexpr const char* kProviderName = "RondelExecutionProvider";
// ONNX Runtime files a provider's options under its name in lower case.
constexpr const char* kThreadsKey = "ep.rondelexecutionprovider.threads";
// Before this release, a fused If or Loop loses the values that its subgraphs capture.
constexpr int kFirstReleaseWithCaptures = 27;

int threads_from(const Ort::ConstSessionOptions& options) {
  const std::string text = options.GetConfigEntryOrDefault(kThreadsKey, "0");
  int threads = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, threads).ptr != end || threads < 0 || threads > 64) {
    throw Ort::Exception("rondel's option 'threads': expected 0 to 64, got '" + text + "'",
                         ORT_INVALID_ARGUMENT);
  }
  return threads;
}

// One for each session.
class Provider : public OrtEp {
 public:
  Provider(int threads, bool may_capture, const OrtLogger* logger)
      : OrtEp{}, threads_(threads), may_capture_(may_capture), logger_(logger) {
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEp*) noexcept { return kProviderName; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* info) noexcept {
      return status_of([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), info); });
    };
    Compile = [](OrtEp* self, const OrtGraph**, const OrtNode** nodes, std::size_t count,
                 OrtNodeComputeInfo** compiled, OrtNode**) noexcept {
      return status_of([&] {
        for (std::size_t i = 0; i < count; ++i)
          compiled[i] = static_cast<Provider*>(self)->compile(Ort::ConstNode(nodes[i])).release();
      });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** nodes, std::size_t count) noexcept {
      for (OrtNodeComputeInfo* node : std::span(nodes, count)) delete static_cast<FusedNode*>(node);
    };
  }

 private:
  void claim(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* info) {
    claimed_.clear();
    const OrtNodeFusionOptions options{ORT_API_VERSION, /*drop_constant_initializers=*/true};
    for (Claim& claim : select_claims(graph, may_capture_, logger_)) {
      const std::vector<const OrtNode*> nodes(claim.nodes.begin(), claim.nodes.end());
      Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(info, nodes.data(),
                                                                          nodes.size(), &options));
      log(logger_, ORT_LOGGING_LEVEL_INFO,
          "rondel runs " + std::to_string(nodes.size()) + " of the " +
              std::to_string(graph.GetNodes().size()) + " nodes of '" + graph.GetName() + "'");
      for (const TensorInfo& output : claim.part.session.get_outputs())
        claimed_.emplace(output.name, claim.part);
    }
  }

  std::unique_ptr<FusedNode> compile(const Ort::ConstNode& node) {
    const std::vector<Ort::ConstValueInfo> outputs = node.GetOutputs();
    auto fused = std::make_unique<FusedNode>(claimed_.at(outputs.at(0).GetName()), node, threads_);
    for (const Ort::ConstValueInfo& output : outputs) claimed_.erase(output.GetName());
    return fused;
  }

  int threads_;
  bool may_capture_;
  Ort::Logger logger_;
  // By the names of their outputs. ONNX Runtime compiles a graph's claims before it offers the
  // next graph, in which the same names may stand for other values.
  std::map<std::string, Part> claimed_;
};

// One for each time that the library is registered.
class Factory : public OrtEpFactory {
 public:
  explicit Factory(bool may_capture) : OrtEpFactory{}, may_capture_(may_capture) {
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "rondel"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return std::uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return RONDEL_VERSION; };
    GetSupportedDevices = offer_the_cpu;
    CreateEp = create_provider;
    ReleaseEp = [](OrtEpFactory*, OrtEp* ep) noexcept { delete static_cast<Provider*>(ep); };
    // rondel works in the CPU's memory, so it needs no allocator, copier or stream of its own.
    CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                         OrtAllocator** allocator) noexcept -> OrtStatus* {
      *allocator = nullptr;
      return nullptr;
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** copier) noexcept -> OrtStatus* {
      *copier = nullptr;
      return nullptr;
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  }

 private:
  static OrtStatus* offer_the_cpu(OrtEpFactory* self, const OrtHardwareDevice* const* devices,
                                  std::size_t device_count, OrtEpDevice** offers,
                                  std::size_t max_offers, std::size_t* offer_count) noexcept {
    *offer_count = 0;
    for (const OrtHardwareDevice* device : std::span(devices, device_count)) {
      if (max_offers == 0 || Ort::GetApi().HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU)
        continue;
      *offer_count = 1;
      return Ort::GetEpApi().CreateEpDevice(self, device, nullptr, nullptr, offers);
    }
    return nullptr;
  }

  static OrtStatus* create_provider(OrtEpFactory* self, const OrtHardwareDevice* const* /*devices*/,
                                    const OrtKeyValuePairs* const* /*metadata*/,
                                    std::size_t /*device_count*/, const OrtSessionOptions* options,
                                    const OrtLogger* logger, OrtEp** provider) noexcept {
    return status_of([&] {
      *provider = std::make_unique<Provider>(threads_from(Ort::ConstSessionOptions(options)),
                                             static_cast<Factory*>(self)->may_capture_, logger)
                      .release();
    });
  }

  bool may_capture_;
};

// From a version such as "1.27.0".
bool keeps_captures(const std::string& version) {
  return !version.starts_with("1.") || std::stoi(version.substr(2)) >= kFirstReleaseWithCaptures;
}

}  // namespace
}  // namespace rondel::provider

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks these names up.
extern "C" OrtStatus* CreateEpFactories(const char* /*registered_name*/, const OrtApiBase* base,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                        std::size_t max_factories, std::size_t* count) {
  using namespace rondel::provider;
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    const std::string message = "rondel's provider needs ONNX Runtime 1." +
                                std::to_string(ORT_API_VERSION) + " or later, and this is " +
                                base->GetVersionString();
    return base->GetApi(1)->CreateStatus(ORT_FAIL, message.c_str());
  }
  Ort::InitApi(api);
  *count = std::min<std::size_t>(max_factories, 1);
  return status_of([&] {
    if (*count > 0) factories[0] = new Factory(keeps_captures(base->GetVersionString()));
  });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<rondel::provider::Factory*>(factory);
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
