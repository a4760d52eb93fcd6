#include "planner/scratch.hpp"

#include <algorithm>
#include <cstring>

#include <cudnnxx/element.hpp>

#include "base/errors.hpp"

namespace cudnnxx::detail {

namespace {

/// Odd, so that the repetition lines up with no power-of-two dimension.
constexpr std::size_t pattern_length = 16381;

template <class T>
std::vector<std::byte> pattern(std::size_t count, std::optional<double> sample) {
  std::vector<std::byte> bytes(count * sizeof(T));
  std::uint32_t state = 1;
  for (std::size_t i = 0; i < count; ++i) {
    state = state * 1664525 + 1013904223;
    const double random = static_cast<std::int32_t>(state) * 0x1p-31;
    // A wide integer is an index or a length, for which only 0 is sure to be in range.
    const double scale = !std::integral<T> ? 1 : sizeof(T) == 1 ? 127 : 0;
    const auto value = static_cast<T>(sample.value_or(scale * random));
    std::memcpy(&bytes[i * sizeof(T)], &value, sizeof(T));
  }
  return bytes;
}

std::vector<std::byte> pattern(const Slot& slot) {
  const std::size_t count = std::min(slot.layout.size(), pattern_length);
  switch (slot.layout.type()) {
    case CUDNN_DATA_HALF: return pattern<half>(count, slot.sample);
    case CUDNN_DATA_BFLOAT16: return pattern<bfloat16>(count, slot.sample);
    case CUDNN_DATA_FLOAT: return pattern<float>(count, slot.sample);
    case CUDNN_DATA_DOUBLE: return pattern<double>(count, slot.sample);
    case CUDNN_DATA_INT32: return pattern<std::int32_t>(count, slot.sample);
    case CUDNN_DATA_INT64: return pattern<std::int64_t>(count, slot.sample);
    default: return pattern<std::int8_t>(count, slot.sample);
  }
}

Workspace repeated(std::span<const std::byte> values, std::size_t bytes, StreamView stream) {
  Workspace buffer{bytes, stream};
  const auto copy_to = [&](std::size_t offset, const std::byte* from, std::size_t count) {
    check(cudaMemcpyAsync(buffer.data() + offset, from, count, cudaMemcpyDefault, stream.native()),
          "filling scratch memory");
  };
  copy_to(0, values.data(), values.size());
  for (std::size_t done = values.size(); done < bytes; done *= 2) {
    copy_to(done, buffer.data(), std::min(done, bytes - done));
  }
  return buffer;
}

}  // namespace

ScratchOperands::ScratchOperands(std::span<const Slot> slots, StreamView stream) {
  for (const Slot& slot : slots) {
    if (slot.use == Use::host_scalar) {
      pointers_.push_back(host_.emplace_back(pattern(slot)).data());
    } else {
      pointers_.push_back(device_.emplace_back(repeated(pattern(slot), slot.layout.size_bytes(), stream)).data());
    }
  }
}

std::size_t free_memory() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "reading the GPU's free memory");
  return free;
}

void require_not_capturing(StreamView stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream.native(), &status), "asking whether a stream is being captured");
  require(status == cudaStreamCaptureStatusNone, Location::current(),
          "a timed search cannot run on a stream that is being captured; plan before the capture");
}

}  // namespace cudnnxx::detail
