// Stands in for the remote back end in a build without serving.
#include "rondel/error.h"
#include "rondel/remote.h"

namespace rondel {

std::shared_ptr<const Backend> remote_backend(const RemoteOptions& /*options*/) {
  throw Error(ErrorCode::kUnsupported,
              "this build of rondel has no remote back end; configure it with -Dserve=enabled");
}

}  // namespace rondel
