// Reads the bytes as each thing that the server and the remote back end take from the network. A
// first line is the length of the JSON, or a target, or a URL.
#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include "net/url.h"
#include "protocol/http_body.h"
#include "protocol/refusal.h"
#include "rondel/error.h"
#include "target.h"
#include "tools/serve/http_route.h"

namespace {

namespace protocol = rondel::protocol;

template <class Work>
void unless_refused(const Work& work) {
  try {
    (void)work();
  } catch (const protocol::Refusal& refusal) {
    (void)protocol::write_error(refusal.what());
  } catch (const rondel::Error&) {
    return;
  }
}

// What was read can be written, in either form, and read again. JSON drops a NaN's payload.
void check_round_trip(const rondel::NamedTensors& tensors, bool is_binary) {
  std::vector<protocol::Outgoing> outputs;
  for (const auto& [name, tensor] : tensors) outputs.push_back({name, &tensor, is_binary});
  const protocol::Body body = protocol::write_response({"m", "1", "", outputs});
  try {
    const rondel::NamedTensors again = protocol::read_response(body.bytes, body.json_length);
    for (const auto& [name, tensor] : tensors) {
      std::string storage;
      std::string storage_again;
      const bool is_exact = is_binary || body.bytes.find("NaN") == std::string::npos;
      if (again.at(name).shape() != tensor.shape() ||
          (is_exact && protocol::wire_bytes(again.at(name), storage_again) !=
                           protocol::wire_bytes(tensor, storage))) {
        std::abort();
      }
    }
  } catch (const std::exception&) {
    std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const std::string_view line = text.substr(0, text.find('\n'));
  const std::string_view body = text.substr(std::min(line.size() + 1, size));
  unless_refused([&] {
    const protocol::InferRequest request = protocol::read_request(body, line);
    for (const bool is_binary : {true, false}) check_round_trip(request.inputs, is_binary);
  });
  unless_refused([&] { return protocol::read_response(body, line); });
  unless_refused([&] { return protocol::read_repository_request(body); });
  (void)protocol::read_error(body);
  unless_refused([&] { return rondel::serve::find_route(line); });
  unless_refused([&] { return rondel::net::parse_url(line); });
  if (rondel::net::percent_decoded(rondel::net::percent_encoded(line)) != line) std::abort();
  return 0;
}
