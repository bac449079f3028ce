#include "tools/serve/service.h"

#include <openssl/crypto.h>
#include <strings.h>

namespace rondel::serve {

void Service::authenticate(std::string_view authorization) const {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string& token = options.token;
  // The comparison takes as long wherever the two differ.
  if (token.empty() ||
      (authorization.size() == kScheme.size() + token.size() &&
       strncasecmp(authorization.data(), kScheme.data(), kScheme.size()) == 0 &&
       CRYPTO_memcmp(authorization.data() + kScheme.size(), token.data(), token.size()) == 0)) {
    return;
  }
  throw Refusal(Status::kUnauthenticated,
                "expected 'Authorization: Bearer' and the server's token");
}

}  // namespace rondel::serve
