#pragma once

#include <memory>

namespace autograd::detail {

/// A bool that `compile` knows about: a trace that read it is replayed only while it has that value, and a replay
/// repeats the trace's writes to it. A copy is a separate flag.
class TracedFlag {
 public:
  explicit TracedFlag(bool value) : value_(std::make_shared<bool>(value)) {}
  TracedFlag(const TracedFlag& other) : TracedFlag(other.get()) {}
  TracedFlag& operator=(const TracedFlag& other) {
    if (this != &other) set(other.get());
    return *this;
  }
  ~TracedFlag() = default;

  [[nodiscard]] bool get() const;
  void set(bool value);

 private:
  std::shared_ptr<bool> value_;
};

}  // namespace autograd::detail
