#include "planner/scratch.hpp"

#include <algorithm>
#include <cstring>
#include <random>

#include <cudnnxx/fp8.hpp>

#include "base/errors.hpp"
#include "planner/checks.hpp"

namespace cudnnxx::detail {

namespace {

template <class T>
std::vector<std::byte> bytes_of(std::span<const double> values) {
  std::vector<std::byte> bytes(values.size() * sizeof(T));
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto value = static_cast<T>(values[i]);
    std::memcpy(&bytes[i * sizeof(T)], &value, sizeof(T));
  }
  return bytes;
}

std::vector<std::byte> bytes_of(cudnnDataType_t type, std::span<const double> values) {
  switch (type) {
    case CUDNN_DATA_HALF: return bytes_of<half>(values);
    case CUDNN_DATA_BFLOAT16: return bytes_of<bfloat16>(values);
    case CUDNN_DATA_FP8_E4M3: return bytes_of<float8_e4m3>(values);
    case CUDNN_DATA_FP8_E5M2: return bytes_of<float8_e5m2>(values);
    case CUDNN_DATA_BOOLEAN: return bytes_of<bool>(values);
    case CUDNN_DATA_FLOAT: return bytes_of<float>(values);
    case CUDNN_DATA_DOUBLE: return bytes_of<double>(values);
    case CUDNN_DATA_INT32: return bytes_of<std::int32_t>(values);
    case CUDNN_DATA_INT64: return bytes_of<std::int64_t>(values);
    case CUDNN_DATA_UINT8: return bytes_of<std::uint8_t>(values);
    default: return bytes_of<std::int8_t>(values);
  }
}

/// What `cudaMallocAsync` has taken from the GPU and is not using.
std::size_t idle_in_pool(Device device) {
  cudaMemPool_t pool = nullptr;
  std::uint64_t reserved = 0;
  std::uint64_t used = 0;
  constexpr std::string_view action = "reading the size of the GPU's memory pool";
  check(cudaDeviceGetMemPool(&pool, device.index()), action);
  check(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &reserved), action);
  check(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used), action);
  return reserved - std::min(used, reserved);
}

}  // namespace

Scratch::Scratch(std::size_t bytes, StreamView stream, Allocator* allocator) : size_{bytes} {
  if (allocator == nullptr || bytes == 0) {
    memory_ = allocate(bytes, 1, stream);
    return;
  }
  const StreamView placed{stream.native(), stream.device()};
  void* const memory = allocator->allocate(bytes, placed);
  if (memory == nullptr) {
    throw OutOfMemory{fmt::format("the policy's allocator could not give {}", bytes_to_string(bytes)),
                      CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, Location::current()};
  }
  memory_.reset(memory, [=](void* given) { allocator->deallocate(given, bytes, placed); });
  require(reinterpret_cast<std::uintptr_t>(memory) % workspace_alignment == 0,
          "the policy's allocator must give memory that is aligned to {} bytes", workspace_alignment);
}

std::vector<double> random_values(std::size_t count, std::size_t seed) {
  // A prime, so that the repetition lines up with no dimension.
  constexpr std::size_t most = 16381;
  std::mt19937 engine(seed);
  std::vector<double> values(std::min(count, most));
  for (double& value : values) value = static_cast<std::int32_t>(engine()) * 0x1p-31;
  return values;
}

std::vector<double> rising_values(const Slot& slot, std::size_t seed) {
  std::mt19937_64 engine(seed);
  std::vector<double> values(slot.layout.size());
  const auto most = static_cast<std::size_t>(slot.rises_to.value_or(0));
  for (std::size_t i = 1; i < values.size(); ++i) {
    const std::size_t start = seed == 0 ? i * most / values.size() : engine() % (most + 1);
    values[i] = static_cast<double>(start);
  }
  std::ranges::sort(values);
  return values;
}

void fill(const Slot& slot, void* memory, std::span<const double> values, StreamView stream) {
  const std::vector<std::byte> pattern = bytes_of(slot.layout.type(), values);
  const auto copy_to = [&](std::size_t offset, const void* from, std::size_t count) {
    check(cudaMemcpyAsync(static_cast<std::byte*>(memory) + offset, from, count, cudaMemcpyDefault, stream.native()),
          "filling scratch memory");
  };
  copy_to(0, pattern.data(), pattern.size());
  const std::size_t bytes = slot.layout.size_bytes();
  for (std::size_t done = pattern.size(); done < bytes; done *= 2) copy_to(done, memory, std::min(done, bytes - done));
}

ScratchOperands::ScratchOperands(std::span<const Slot> slots, StreamView stream, Allocator* allocator) {
  for (const Slot& slot : slots) {
    const cudnnDataType_t type = slot.layout.type();
    // A wide integer is an index or a length, for which only 0 is sure to be in range.
    const double scale = type == CUDNN_DATA_INT32 || type == CUDNN_DATA_INT64  ? 0
                         : type == CUDNN_DATA_INT8 || type == CUDNN_DATA_UINT8 ? 127
                                                                               : 1;
    std::vector values = random_values(slot.layout.size(), pointers_.size());
    for (double& value : values)
      value = slot.sample.value_or(scale * (type == CUDNN_DATA_UINT8 ? std::abs(value) : value));
    if (slot.rises_to) values = rising_values(slot, 0);
    if (slot.use == Use::host_scalar) {
      pointers_.push_back(host_.emplace_back(bytes_of(type, values)).data());
    } else {
      fill(slot, pointers_.emplace_back(device_.emplace_back(slot.layout.size_bytes(), stream, allocator).data()),
           values, stream);
    }
  }
}

Aside::Aside(cudnnHandle_t handle) : handle_{handle}, original_{HandleView{handle}.stream()} {
  check(cudnnSetStream(handle, stream_.native()), "setting a handle's stream");
}

Aside::~Aside() { cudnnSetStream(handle_, original_.native()); }

std::size_t free_memory(const Allocator* allocator) {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "reading the GPU's free memory");
  const Device device = Device::current();
  return free + (allocator != nullptr ? allocator->idle_bytes(device) : idle_in_pool(device));
}

void require_not_capturing(StreamView stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream.native(), &status), "asking whether a stream is being captured");
  require(status == cudaStreamCaptureStatusNone,
          "a timed search cannot run on a stream that is being captured; plan before the capture");
}

}  // namespace cudnnxx::detail
