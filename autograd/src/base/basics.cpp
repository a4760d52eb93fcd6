// Element types and device names.
#include <algorithm>
#include <array>
#include <charconv>

#include "autograd/device.hpp"
#include "autograd/dtype.hpp"
#include "base/check.hpp"
#include "base/layout.hpp"
#include "base/types.hpp"

namespace autograd {

#define AUTOGRAD_ROW(dtype, ...) dtype,
static_assert(std::ranges::is_sorted(std::array{AUTOGRAD_TYPES(AUTOGRAD_ROW)}));
#undef AUTOGRAD_ROW

std::int64_t element_size(DType dtype) noexcept { return kernels::size_of(detail::kernel_type(dtype)); }

std::string_view to_string(DType dtype) noexcept {
#define AUTOGRAD_ROW(dtype, name, ...) name,
  constexpr std::array names{AUTOGRAD_TYPES(AUTOGRAD_ROW)};
#undef AUTOGRAD_ROW
  return names[static_cast<std::size_t>(dtype)];
}

DType promote_types(DType a, DType b) noexcept {
  return a != b && detail::is_half(a) && detail::is_half(b) ? float32 : std::max(a, b);
}

Device::Device(std::string_view name) {
  if (name == "cpu") return;
  index_ = 0;
  if (name == "cuda") return;
  constexpr std::string_view prefix = "cuda:";
  if (name.starts_with(prefix)) {
    const char* const end = name.data() + name.size();
    const auto [stop, error] = std::from_chars(name.data() + prefix.size(), end, index_);
    if (error == std::errc{} && stop == end && index_ >= 0) return;
  }
  detail::fail("Device", "expected cpu, cuda or cuda:N, got '{}'", name);
}

Device Device::cuda(int index) {
  detail::require(index >= 0, "Device", "expected a GPU number of at least 0, got {}", index);
  Device device;
  device.index_ = index;
  return device;
}

std::string to_string(Device device) { return device.is_cpu() ? "cpu" : fmt::format("cuda:{}", device.index()); }

Device default_device() { return cuda::is_available() ? Device::cuda() : Device::cpu(); }

}  // namespace autograd
