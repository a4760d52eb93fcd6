// A traced step as plain data. Views are gone from it: each operand is a layout over a numbered buffer.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "core/op.hpp"

namespace autograd::detail {

struct Trace {
  struct Buffer {
    std::int64_t bytes = 0;
    /// Null for a temporary, which only the steps can see, so a pass may remove it or choose its address.
    std::shared_ptr<Storage> storage;
  };

  struct Value {
    std::size_t buffer = 0;
    Layout layout;
  };

  /// An op that changes a value in place lists it among both its inputs and its outputs.
  struct Step {
    std::shared_ptr<const Op> op;
    std::vector<Value> inputs;
    std::vector<Value> outputs;
  };

  Device device{};
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
};

/// The host state that a trace assumed and changed.
struct HostEffects {
  /// Each is true while a tensor that the trace uses is still the one that the function would use. Once one is false,
  /// the trace is of no more use.
  std::vector<std::function<bool()>> captures;
  /// Each is true while some state, such as a module's mode, is as the trace found it.
  std::vector<std::function<bool()>> guards;
  /// What the function did to such state, to be done again on each replay.
  std::vector<std::function<void()>> writes;
};

}  // namespace autograd::detail
