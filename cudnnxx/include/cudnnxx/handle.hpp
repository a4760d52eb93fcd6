#pragma once

#include <memory>
#include <optional>

#include <cudnnxx/stream.hpp>

namespace cudnnxx {

namespace detail {

struct HandleDestroyer {
  Device device;
  void operator()(cudnnHandle_t handle) const noexcept;
};

}  // namespace detail

/// A borrowed cuDNN handle. Making one calls nothing, and it never destroys the handle or changes its stream.
/// A handle serves one thread at a time.
class HandleView {
 public:
  /// A handle of whichever device is current when the view is used, as cuDNN itself expects.
  constexpr explicit HandleView(cudnnHandle_t handle) noexcept : handle_{handle} {}
  /// A handle of `device`, which need not be current.
  constexpr HandleView(cudnnHandle_t handle, Device device) noexcept : handle_{handle}, device_{device} {}
  /// A `cudnnHandle_t` that its owner keeps as `void*`.
  [[nodiscard]] static HandleView from_opaque(void* handle) noexcept {
    return HandleView{static_cast<cudnnHandle_t>(handle)};
  }

  /// The stream that the handle's work goes to at this moment.
  [[nodiscard]] StreamView stream(Location where = Location::current()) const;

  /// The device that was given, else the current one.
  [[nodiscard]] Device device(Location where = Location::current()) const {
    return device_ ? *device_ : Device::current(where);
  }
  [[nodiscard]] constexpr cudnnHandle_t native() const noexcept { return handle_; }

 private:
  cudnnHandle_t handle_;
  std::optional<Device> device_;
};

/// Owns a cuDNN handle. Making one takes milliseconds, and destroying one waits for its GPU, so keep one for each
/// thread and device.
class Handle {
 public:
  /// On the stream's device, with its work going to that stream. Throws if cuDNN's installation is broken.
  explicit Handle(StreamView stream, Location where = Location::current());

  /// Sends later work to another stream of the same device.
  void set_stream(StreamView stream, Location where = Location::current());
  /// The stream that the handle's work goes to at this moment.
  [[nodiscard]] StreamView stream(Location where = Location::current()) const { return view().stream(where); }

  [[nodiscard]] Device device() const noexcept { return handle_.get_deleter().device; }
  [[nodiscard]] cudnnHandle_t native() const noexcept { return handle_.get(); }

  /// Only a named handle has a view or converts to one, since that of a temporary would dangle.
  [[nodiscard]] HandleView view() const& noexcept { return {native(), device()}; }
  void view() const&& = delete;
  operator HandleView() const& noexcept { return view(); }
  operator HandleView() const&& = delete;

 private:
  std::unique_ptr<cudnnContext, detail::HandleDestroyer> handle_;
};

}  // namespace cudnnxx
