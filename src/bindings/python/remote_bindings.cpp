#include "remote_bindings.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "rondel/error.h"
#include "rondel/remote.h"

namespace rondel::python {
namespace {

namespace nb = nanobind;

template <class T>
void read_field(nb::handle backend, const char* name, T& field) {
  if (nb::hasattr(backend, name) && nb::try_cast(backend.attr(name), field)) return;
  throw Error(ErrorCode::kInvalidArgument,
              std::string("expected a rondel.RemoteBackend whose '") + name + "' has its type");
}

}  // namespace

void add_backends(nb::handle backends, SessionOptions& options) {
  std::map<std::string, nb::object> by_name;
  if (!backends.is_none() && !nb::try_cast(backends, by_name))
    throw Error(ErrorCode::kInvalidArgument, "expected a dict of back ends by name");
  for (const auto& [name, backend] : by_name) {
    RemoteOptions remote;
    double seconds = 0;
    read_field(backend, "replicas", remote.replicas);
    read_field(backend, "model", remote.model);
    read_field(backend, "timeout", seconds);
    read_field(backend, "names", remote.names);
    read_field(backend, "batch_axes", remote.batch_axes);
    read_field(backend, "token", remote.token);
    read_field(backend, "authority_file", remote.authority_file);
    remote.timeout = std::chrono::duration<double>(seconds);
    const auto create =
        nb::borrow<nb::capsule>(nb::module_::import_("rondel._remote_backend").attr("create"));
    options.backends[name] = reinterpret_cast<decltype(&remote_backend)>(create.data())(remote);
  }
}

}  // namespace rondel::python
