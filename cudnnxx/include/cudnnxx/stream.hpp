#pragma once

#include <optional>

#include <cudnnxx/detail/owner.hpp>
#include <cudnnxx/device.hpp>

namespace cudnnxx {

/// A borrowed CUDA stream. Making one calls nothing, and it never destroys the stream.
class StreamView {
 public:
  /// A stream of whichever device is current when the view is used. `nullptr` is the default stream.
  constexpr explicit StreamView(cudaStream_t stream) noexcept : stream_{stream} {}
  /// A stream of `device`, which need not be current.
  constexpr StreamView(cudaStream_t stream, Device device) noexcept : stream_{stream}, device_{device} {}
  /// A `cudaStream_t` that its owner keeps as `void*`.
  [[nodiscard]] static StreamView from_opaque(void* stream) noexcept {
    return StreamView{static_cast<cudaStream_t>(stream)};
  }

  /// Waits for the work on the stream, and throws if any of it failed.
  void synchronize(Location where = Location::current()) const;

  /// The device that was given, else the current one.
  [[nodiscard]] Device device(Location where = Location::current()) const {
    return device_ ? *device_ : Device::current(where);
  }
  [[nodiscard]] constexpr cudaStream_t native() const noexcept { return stream_; }

 private:
  cudaStream_t stream_;
  std::optional<Device> device_;
};

/// Owns a stream that does not wait for the default stream. It must outlive the handles and buffers made on it.
class Stream {
 public:
  /// On the current device.
  Stream(Location where = Location::current()) : Stream{Device::current(where), where} {}
  /// On `device`, which need not be current.
  explicit Stream(Device device, Location where = Location::current());

  /// Waits for the work on the stream, and throws if any of it failed.
  void synchronize(Location where = Location::current()) const { view().synchronize(where); }

  [[nodiscard]] Device device() const noexcept { return device_; }
  [[nodiscard]] cudaStream_t native() const noexcept { return stream_.get(); }

  /// Only a named stream has a view or converts to one, since that of a temporary would dangle.
  [[nodiscard]] StreamView view() const& noexcept { return {native(), device_}; }
  void view() const&& = delete;
  operator StreamView() const& noexcept { return view(); }
  operator StreamView() const&& = delete;

 private:
  detail::Owner<cudaStream_t, cudaStreamDestroy> stream_;
  Device device_;
};

}  // namespace cudnnxx
