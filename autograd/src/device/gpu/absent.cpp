// The GPU side of a build without CUDA.
#include "base/check.hpp"
#include "device/gpu.hpp"

namespace autograd {
namespace {

[[noreturn]] void refuse(Device device) {
  detail::fail<Error>(to_string(device), "no GPU can be used: {}", cuda::why_unavailable());
}

}  // namespace

int cuda::device_count() { return 0; }
std::string cuda::why_unavailable() { return "this build has no CUDA"; }
std::string cuda::get_device_name(Device device) { refuse(device); }
bool cuda::is_bf16_supported(Device device) { refuse(device); }
std::int64_t cuda::memory_allocated(Device device) { refuse(device); }
std::int64_t cuda::memory_reserved(Device device) { refuse(device); }
std::int64_t cuda::max_memory_allocated(Device device) { refuse(device); }
void cuda::reset_peak_memory_stats(Device device) { refuse(device); }
void cuda::empty_cache() {}

void detail::wait_for_all_streams(Device /*device*/) noexcept {}

namespace detail::gpu {

BlockCache& block_cache(Device device) { refuse(device); }

int capability(Device /*device*/) { return 0; }
void synchronize(Device device) { refuse(device); }
void with_queue(Device device, const std::function<void(const kernels::Queue&)>& /*body*/) { refuse(device); }

void copy(void* /*target*/, Device to, const void* /*source*/, Device from, std::int64_t /*bytes*/) {
  refuse(to.is_cuda() ? to : from);
}

std::unique_ptr<Graph> capture(Device device, const std::function<void()>& /*body*/) { refuse(device); }

}  // namespace detail::gpu
}  // namespace autograd
