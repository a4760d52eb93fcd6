#pragma once

#include <vector>

#include <cudnnxx/buffer.hpp>

#include "planner/problem.hpp"

namespace cudnnxx::detail {

/// Stand-ins for an operation's operands, so that a search never touches the user's. They hold random values:
/// zeros draw less power and so run faster than real data.
class ScratchOperands {
 public:
  ScratchOperands(std::span<const Slot> slots, StreamView stream);

  [[nodiscard]] Pointers pointers() const noexcept { return pointers_; }

 private:
  std::vector<Workspace> device_;
  std::vector<std::vector<std::byte>> host_;
  std::vector<void*> pointers_;
};

/// How many bytes the current device has free.
[[nodiscard]] std::size_t free_memory();

/// Throws `InvalidArgument` if the stream is being captured, where nothing can be timed.
void require_not_capturing(StreamView stream);

}  // namespace cudnnxx::detail
