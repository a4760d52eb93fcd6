#pragma once

#include <vector>

#include <cudnnxx/allocator.hpp>
#include <cudnnxx/buffer.hpp>

#include "planner/problem.hpp"

namespace cudnnxx::detail {

/// Device memory for a search or a check, from the policy's allocator if it has one.
class Scratch {
 public:
  /// Throws `OutOfMemory`.
  Scratch(std::size_t bytes, StreamView stream, Allocator* allocator);

  [[nodiscard]] std::byte* data() const noexcept { return static_cast<std::byte*>(memory_.get()); }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] DeviceSpan<std::byte> span() const noexcept { return DeviceSpan{data(), size_}; }

 private:
  std::shared_ptr<void> memory_;
  std::size_t size_;
};

/// Stand-ins for an operation's operands, so that a search never touches the user's. They hold random values:
/// zeros draw less power and so run faster than real data.
class ScratchOperands {
 public:
  ScratchOperands(std::span<const Slot> slots, StreamView stream, Allocator* allocator);

  [[nodiscard]] Pointers pointers() const noexcept { return pointers_; }

 private:
  std::vector<Scratch> device_;
  std::vector<std::vector<std::byte>> host_;
  std::vector<void*> pointers_;
};

/// From -1 to 1, and the same for one seed. Fewer than `count` if that is large.
[[nodiscard]] std::vector<double> random_values(std::size_t count, std::size_t seed);

/// For a slot with `rises_to`: groups of about one size, and of uneven sizes for a seed other than 0.
[[nodiscard]] std::vector<double> rising_values(const Slot& slot, std::size_t seed);

/// Writes the values to an operand's memory, again and again until it is full.
void fill(const Slot& slot, void* memory, std::span<const double> values, StreamView stream);

/// Until the end of the scope, this thread may load kernels, allocate and wait although a stream is being captured.
class BesideCapture {
 public:
  BesideCapture() noexcept { cudaThreadExchangeStreamCaptureMode(&mode_); }
  BesideCapture(const BesideCapture&) = delete;
  BesideCapture& operator=(const BesideCapture&) = delete;
  ~BesideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// Until the end of the scope, sends a handle's work to a stream of its own. The handle's stream will not do: it may be
/// the default one, being captured, or fed by another thread.
class Aside {
 public:
  explicit Aside(cudnnHandle_t handle);
  Aside(const Aside&) = delete;
  Aside& operator=(const Aside&) = delete;
  ~Aside();

  [[nodiscard]] StreamView stream() const noexcept { return stream_; }

 private:
  cudnnHandle_t handle_;
  StreamView original_;
  Stream stream_;
};

/// How many bytes the current device has free, with those that the allocator, or else CUDA's pool, holds idle.
[[nodiscard]] std::size_t free_memory(const Allocator* allocator);

/// Throws `InvalidArgument` if the stream is being captured, where nothing can be timed.
void require_not_capturing(StreamView stream);

}  // namespace cudnnxx::detail
