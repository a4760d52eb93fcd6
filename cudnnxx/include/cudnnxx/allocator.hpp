#pragma once

#include <cstddef>

#include <cudnnxx/stream.hpp>

namespace cudnnxx {

/// A framework's own allocator, for the scratch memory of searches and checks. Name it in `Policy::allocator`. Planning
/// calls it on its own thread with the stream's device current, and gives all memory back before it returns.
class Allocator {
 public:
  virtual ~Allocator() = default;

  /// Memory for work on `stream`, aligned to 128 bytes. Give null if there is none: planning then passes over the
  /// engine that wanted it, or throws `OutOfMemory`. A check runs on a stream of its own, which ends with it.
  [[nodiscard]] virtual void* allocate(std::size_t bytes, StreamView stream) = 0;
  /// With the arguments of `allocate`. Work on `stream` may still be using the memory.
  virtual void deallocate(void* memory, std::size_t bytes, StreamView stream) noexcept = 0;

  /// What it has taken from the GPU and is not using. That counts as free when an engine's workspace is weighed.
  [[nodiscard]] virtual std::size_t idle_bytes(Device /*device*/) const { return 0; }
};

}  // namespace cudnnxx
