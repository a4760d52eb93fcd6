// A traced step as plain data. Views are gone from it: each operand is a layout over a numbered buffer.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "core/op.hpp"

namespace autograd::detail {

/// The GPU stream that a step runs on. Steps of different lanes overlap where they share no buffer.
enum class Lane : std::uint8_t { main, side, communication };
constexpr std::size_t lane_count = 3;

struct Trace {
  struct Buffer {
    std::int64_t bytes = 0;
    /// Null for a temporary, which only the steps can see, so a pass may remove it or choose its address.
    std::shared_ptr<Storage> storage;
    /// The arguments are the first buffers, in order.
    bool is_argument = false;
  };

  struct Value {
    std::size_t buffer = 0;
    Layout layout;

    [[nodiscard]] std::int64_t bytes() const { return layout.numel() * element_size(layout.dtype); }
  };

  /// An op that changes a value in place lists it among both its inputs and its outputs.
  struct Step {
    std::shared_ptr<const Op> op;
    std::vector<Value> inputs;
    std::vector<Value> outputs;
    Lane lane = Lane::main;

    [[nodiscard]] bool reads(std::size_t buffer) const { return mentions(inputs, buffer); }
    [[nodiscard]] bool writes(std::size_t buffer) const { return mentions(outputs, buffer); }

    /// Calls `body` with each input and then each output.
    void for_each_value(const auto& body) const {
      for (const Value& value : inputs) body(value);
      for (const Value& value : outputs) body(value);
    }

   private:
    static bool mentions(const std::vector<Value>& values, std::size_t buffer) {
      return std::any_of(values.begin(), values.end(), [&](const Value& value) { return value.buffer == buffer; });
    }
  };

  Device device{};
  std::vector<Buffer> buffers;
  /// Steps that run before the others, each only if one of its inputs has been changed from outside since the last
  /// call. All of their buffers have storage.
  std::vector<Step> prologue;
  /// Steps of one input and one output that read an argument where the caller has it, which spares its copy.
  std::vector<Step> intake;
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
