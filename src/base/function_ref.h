#pragma once

namespace rondel {

template <class Signature>
class FunctionRef;

// A callable that is borrowed for the length of a call. Unlike std::function it never allocates.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class F>
  FunctionRef(const F& callable) noexcept  // NOLINT(google-explicit-constructor): takes lambdas.
      : callable_(&callable),
        call_([](const void* f, Args... args) { return (*static_cast<const F*>(f))(args...); }) {}

  Result operator()(Args... args) const { return call_(callable_, args...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Args...);
};

}  // namespace rondel
