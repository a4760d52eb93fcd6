// Devices, streams and handles.

#include <mutex>

#include <cudnnxx/handle.hpp>

#include "base/errors.hpp"
#include "base/installation.hpp"
#include "base/release.hpp"

namespace cudnnxx {
namespace {

/// Every call fails after a fault. This one waits for nothing and is allowed during a capture.
bool gpu_works() noexcept {
  cudaEvent_t event = nullptr;
  return cudaEventCreateWithFlags(&event, cudaEventDisableTiming) == cudaSuccess &&
         cudaEventDestroy(event) == cudaSuccess;
}

}  // namespace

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
    check(status, fmt::format("selecting GPU {} of {}", device.index(), Device::count()), where);
  }
}

DeviceGuard::~DeviceGuard() {
  if (device_ != previous_) cudaSetDevice(previous_.index());
}

void StreamView::synchronize(Location where) const {
  detail::at(where, [&] {
    const DeviceGuard guard{device()};
    check(cudaStreamSynchronize(stream_), "waiting for a stream");
  });
}

Stream::Stream(Device device, Location where) : device_{device} {
  detail::at(where, [&] {
    const DeviceGuard guard{device};
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
    stream_.reset(stream);
  });
}

StreamView HandleView::stream(Location where) const {
  return detail::at(where, [&] {
    detail::require(handle_ != nullptr, "the cuDNN handle is null");
    cudaStream_t stream = nullptr;
    check(cudnnGetStream(handle_, &stream), "reading a handle's stream");
    return device_ ? StreamView{stream, *device_} : StreamView{stream};
  });
}

// After a fault on the GPU, cudnnDestroy fails and says so in a thread-local log. If the handle is static, that log has
// been destroyed already, and the heap is corrupted. The process must end anyway, so the handle is left.
void detail::HandleDestroyer::operator()(cudnnHandle_t handle) const noexcept {
  release_on(device, [&] {
    if (gpu_works()) cudnnDestroy(handle);
  });
}

Handle::Handle(StreamView stream, Location where) : handle_{nullptr, {stream.device(where)}} {
  detail::at(where, [&] {
    detail::require_installation();
    const DeviceGuard guard{device()};
    // cuDNN recommends that the first handle of a process be made before any other is begun.
    static std::mutex creation;
    const std::scoped_lock lock{creation};
    cudnnHandle_t handle = nullptr;
    check(cudnnCreate(&handle), "creating a cuDNN handle");
    handle_.reset(handle);
    set_stream(stream);
  });
}

void Handle::set_stream(StreamView stream, Location where) {
  detail::at(where, [&] {
    const Device given = stream.device();
    detail::require(given == device(), "the handle is of GPU {}, but the stream is of GPU {}", device().index(),
                    given.index());
    const DeviceGuard guard{given};
    check(cudnnSetStream(native(), stream.native()), "setting a handle's stream");
  });
}

}  // namespace cudnnxx
