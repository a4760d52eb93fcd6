#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

#include "autograd/detail/fmt.hpp"

struct CUstream_st;

namespace autograd {

/// The CPU, which is the default, or one GPU. Naming a GPU does not touch it.
class Device {
 public:
  constexpr Device() noexcept = default;

  /// Reads "cpu", "cuda" or "cuda:N". Throws InvalidArgument for anything else.
  explicit Device(std::string_view name);
  /// The same for a literal, which converts by itself, as in `x.to("cuda")`.
  template <std::size_t Length>
  Device(const char (&name)[Length]) : Device(std::string_view{name}) {}

  /// The CPU.
  [[nodiscard]] static constexpr Device cpu() noexcept { return {}; }
  /// The GPU of that number. Throws InvalidArgument for a negative one.
  [[nodiscard]] static Device cuda(int index = 0);

  [[nodiscard]] constexpr bool is_cpu() const noexcept { return index_ < 0; }
  [[nodiscard]] constexpr bool is_cuda() const noexcept { return index_ >= 0; }

  /// The GPU's number, or -1 for the CPU.
  [[nodiscard]] constexpr int index() const noexcept { return index_; }

  friend constexpr bool operator==(Device, Device) noexcept = default;

 private:
  int index_ = -1;
};

/// "cpu" or "cuda:N".
[[nodiscard]] std::string to_string(Device device);
/// Writes `to_string(device)`, as fmt does.
std::ostream& operator<<(std::ostream& stream, Device device);

/// The first GPU if there is one, else the CPU.
[[nodiscard]] Device default_device();

namespace cuda {

/// The number of GPUs that can be used; 0 with no driver or in a build without CUDA.
[[nodiscard]] int device_count();

/// Whether a GPU can be used.
[[nodiscard]] inline bool is_available() { return device_count() > 0; }

/// Why no GPU can be used, or an empty string if one can.
[[nodiscard]] std::string why_unavailable();

/// The GPU's product name.
[[nodiscard]] std::string get_device_name(Device device = Device::cuda());

/// Whether the GPU computes in bfloat16, as Ampere and later ones do.
[[nodiscard]] bool is_bf16_supported(Device device = Device::cuda());

/// Waits for the GPU's queued work, and throws if it met an index out of range. Does nothing for the CPU.
void synchronize(Device device = Device::cuda());

/// The `cudaStream_t` on which the GPU's ops are queued, in order. Work that you queue there runs in turn with them,
/// but is no part of a compiled step; for that, see `CustomOp`.
[[nodiscard]] CUstream_st* current_stream(Device device = Device::cuda());

/// The bytes that tensors and workspaces hold on the GPU.
[[nodiscard]] std::int64_t memory_allocated(Device device = Device::cuda());

/// `memory_allocated` plus the bytes that are cached for reuse.
[[nodiscard]] std::int64_t memory_reserved(Device device = Device::cuda());

/// The most that `memory_allocated` has been since the start, or since `reset_peak_memory_stats`.
[[nodiscard]] std::int64_t max_memory_allocated(Device device = Device::cuda());

/// Starts `max_memory_allocated` again from the present `memory_allocated`.
void reset_peak_memory_stats(Device device = Device::cuda());

/// Gives the cached memory of every GPU back to the driver.
void empty_cache();

}  // namespace cuda

namespace detail {

/// Waits for all the work on a GPU, also that of other libraries.
void wait_for_all_streams(Device device) noexcept;

}  // namespace detail
}  // namespace autograd

template <>
struct fmt::formatter<autograd::Device> : fmt::formatter<fmt::string_view> {
  auto format(autograd::Device device, fmt::format_context& context) const {
    return formatter<fmt::string_view>::format(autograd::to_string(device), context);
  }
};
