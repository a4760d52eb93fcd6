// A traced step as plain data. Views are gone from it: each operand is a layout over a numbered buffer.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/op.hpp"

namespace autograd::detail {

/// The GPU stream that a step runs on. Steps of different lanes overlap where they share no buffer.
enum class Lane : std::uint8_t { main, side, communication };
constexpr std::size_t lane_count = 3;

/// Every buffer starts at a multiple of this many bytes.
constexpr std::int64_t buffer_alignment = 16;

struct Trace {
  struct Buffer {
    std::int64_t bytes = 0;
    /// Null for a temporary, which only the steps can see, so a pass may remove it or choose its address.
    std::shared_ptr<Storage> storage;
    /// Whether it is expected to hold other values in each call.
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
  std::vector<Step> steps;
};

}  // namespace autograd::detail
