// For code that may run inside `compile`, where ops are recorded at first and run later.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "autograd/tensor.hpp"

namespace autograd::detail {

/// Whether this thread's ops are being recorded.
bool is_recording() noexcept;

/// Whether ops that have yet to run may have been recorded before `serial` was given out.
bool has_recorded_before(std::uint64_t serial) noexcept;

/// While one exists, ops run at once, ahead of any that have been recorded. It is for making new tensors, such as state
/// that is made once.
class Untraced {
 public:
  Untraced() noexcept;
  Untraced(const Untraced&) = delete;
  Untraced& operator=(const Untraced&) = delete;
  ~Untraced();

 private:
  bool was_suspended_;
};

/// Runs the ops that have been recorded. While it exists, later ones run at once, so the host can read their results.
class Eagerly {
 public:
  Eagerly();

 private:
  Untraced untraced_;
};

/// Has `effect` done again whenever the present call is replayed without its C++. Outside `compile` it does nothing.
void repeat_in_replays(std::function<void()> effect);

/// Runs the recorded ops if `tensor` waits for them. Throws if it has no memory even then.
void require_memory(std::string_view op, const Tensor& tensor);

}  // namespace autograd::detail
