#pragma once

#include <cudnnxx/error.hpp>

namespace cudnnxx {

/// A GPU, by CUDA's numbering.
class Device {
 public:
  constexpr explicit Device(int index) noexcept : index_{index} {}

  /// The calling thread's current device. Throws if there is no driver or no GPU.
  [[nodiscard]] static Device current(Location where = Location::current());
  /// How many GPUs there are: 0, and no exception, if there is no driver.
  [[nodiscard]] static int count() noexcept;

  [[nodiscard]] constexpr int index() const noexcept { return index_; }
  bool operator==(const Device&) const = default;

 private:
  int index_;
};

/// Makes a device current until the end of the scope.
class [[nodiscard]] DeviceGuard {
 public:
  explicit DeviceGuard(Device device, Location where = Location::current());
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard();

 private:
  Device previous_;
  Device device_;
};

}  // namespace cudnnxx
