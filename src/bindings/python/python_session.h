#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "rondel/session.h"

namespace rondel::python {

// set_weights() replaces the Session under the GIL, so a call takes a copy before it lets that go.
struct PythonSession : Session {
  [[nodiscard]] Session present() const { return *this; }

  // What it was made from, for pickling.
  nanobind::object source;  // An absolute path, bytes, or None for a Model.
  nanobind::dict options;
  bool has_new_weights = false;
  // The same Session, where its streams can find it when they are reset. Guarded by the GIL.
  std::shared_ptr<Session> latest = std::make_shared<Session>(present());
};

}  // namespace rondel::python
