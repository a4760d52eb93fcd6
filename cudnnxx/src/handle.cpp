// Devices, streams and handles.

#include <cudnnxx/handle.hpp>

#include "errors.hpp"
#include "installation.hpp"

namespace cudnnxx {

Device Device::current(Location where) {
  int index = 0;
  check(cudaGetDevice(&index), "finding the current GPU", where);
  return Device{index};
}

int Device::count() noexcept {
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess) return count;
  cudaGetLastError();
  return 0;
}

DeviceGuard::DeviceGuard(Device device, Location where) : previous_{Device::current(where)}, device_{device} {
  if (device_ == previous_) return;
  if (const cudaError_t status = cudaSetDevice(device.index()); status != cudaSuccess) {
    detail::raise(status, fmt::format("selecting GPU {} of {}", device.index(), Device::count()), where);
  }
}

DeviceGuard::~DeviceGuard() {
  if (device_ != previous_) cudaSetDevice(previous_.index());
}

void StreamView::synchronize(Location where) const {
  const DeviceGuard guard{device(where), where};
  check(cudaStreamSynchronize(stream_), "waiting for a stream", where);
}

Stream::Stream(Device device, Location where) : device_{device} {
  const DeviceGuard guard{device, where};
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream", where);
  stream_.reset(stream);
}

StreamView HandleView::stream(Location where) const {
  detail::require(handle_ != nullptr, where, "the cuDNN handle is null");
  cudaStream_t stream = nullptr;
  check(cudnnGetStream(handle_, &stream), "reading a handle's stream", where);
  return device_ ? StreamView{stream, *device_} : StreamView{stream};
}

Handle::Handle(StreamView stream, Location where) : device_{stream.device(where)} {
  detail::require_installation(where);
  const DeviceGuard guard{device_, where};
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), "creating a cuDNN handle", where);
  handle_.reset(handle);
  set_stream(stream, where);
}

void Handle::set_stream(StreamView stream, Location where) {
  const Device device = stream.device(where);
  detail::require(device == device_, where, "the handle is of GPU {}, but the stream is of GPU {}", device_.index(),
                  device.index());
  const DeviceGuard guard{device_, where};
  check(cudnnSetStream(native(), stream.native()), "setting a handle's stream", where);
}

}  // namespace cudnnxx
