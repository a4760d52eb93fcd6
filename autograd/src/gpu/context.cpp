#include "gpu/context.hpp"

#include <limits>

#include "core/faults.hpp"

namespace autograd::detail::gpu {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<std::unique_ptr<Context>> contexts = std::vector<std::unique_ptr<Context>>(cuda::device_count());
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

template <class Body>
auto translating(Device device, const Body& body) {
  try {
    const cx::DeviceGuard guard{cx::Device{device.index()}};
    return body();
  } catch (const cx::OutOfMemory& error) {
    fail<OutOfMemory>(to_string(device), "{}", error.message());
  } catch (const cx::InvalidArgument& error) {
    fail<InvalidArgument>(to_string(device), "{}", error.message());
  } catch (const cx::Error& error) {
    fail<Error>(to_string(device), "{}", error.message());
  } catch (const kernels::LaunchError& error) {
    fail<Error>(to_string(device), "{}", error.what());
  }
}

BlockCache::Source memory_of(Device device) {
  const auto allocate = [device](std::int64_t bytes) {
    return translating(device, [&] {
      void* block = nullptr;
      const cudaError_t status = cudaMalloc(&block, bytes);
      if (status != cudaErrorMemoryAllocation) cx::check(status, "allocating memory");
      if (status != cudaSuccess) cudaGetLastError();
      return block;
    });
  };
  return {device, allocate, [](void* block) { cudaFree(block); }, std::numeric_limits<std::int64_t>::max()};
}

kernels::IndexFault* make_fault_record() {
  void* fault = nullptr;
  cx::check(cudaMalloc(&fault, sizeof(kernels::IndexFault)), "allocating the fault record");
  return static_cast<kernels::IndexFault*>(fault);
}

}  // namespace

Context::Lane::Lane(Device device, kernels::IndexFault* fault)
    : stream(cx::Device{device.index()}), queue{stream.native(), fault} {
  cx::check(cudaMalloc(&queue.scratch, kernels::Queue::scratch_bytes), "allocating scratch memory");
}

Context::Context(Device device) : device_(device), blocks_(memory_of(device)), main_(device, make_fault_record()) {
  cx::check(cudaMemsetAsync(queue().fault, 0, sizeof(kernels::IndexFault), stream()), "clearing the fault record");
}

void Context::select_lane(std::size_t lane) {
  lane_ = lane == 0 ? &main_ : &other_lanes_.try_emplace(lane, device_, main_.queue.fault).first->second;
}

Context& Context::of(Device device) {
  require(device.is_cuda(), "cuda", "expected a GPU, got {}", device);
  Registry& known = registry();
  const std::scoped_lock lock{known.mutex};
  if (known.contexts.empty()) fail<Error>(to_string(device), "no GPU can be used: {}", cuda::why_unavailable());
  require(device.index() < std::ssize(known.contexts), "cuda", "there is no {}: the last GPU is cuda:{}", device,
          known.contexts.size() - 1);
  std::unique_ptr<Context>& context = known.contexts[device.index()];
  if (context == nullptr) context = translating(device, [&] { return std::make_unique<Context>(device); });
  return *context;
}

std::vector<Context*> Context::all() {
  Registry& known = registry();
  const std::scoped_lock lock{known.mutex};
  std::vector<Context*> made;
  for (const auto& context : known.contexts) {
    if (context != nullptr) made.push_back(context.get());
  }
  return made;
}

void Context::use(const std::function<void()>& body) {
  const std::scoped_lock lock{mutex_};
  translating(device_, body);
}

cx::HandleView Context::cudnn() {
  if (!lane_->cudnn) lane_->cudnn.emplace(lane_->stream);
  return lane_->cudnn->view();
}

cublasLtHandle_t Context::cublas() {
  if (cublas_ == nullptr) check_cublas(cublasLtCreate(&cublas_), "starting cuBLASLt");
  return cublas_;
}

cx::Policy Context::policy() {
  const backends::CudnnSettings& settings = cudnn_settings_;
  if (timings_ == nullptr && !settings.cache_file.empty()) {
    timings_ = std::make_unique<cx::PlanCache>(cx::PlanCacheOptions{.file = settings.cache_file});
  }
  return {.workspace_limit = settings.workspace_limit.value_or(cx::Policy::unlimited),
          .deterministic = settings.deterministic,
          .allow_tf32 = settings.allow_tf32,
          .search = settings.benchmark ? cx::Search::timed : cx::Search::heuristics,
          .cache = timings_.get()};
}

void Context::follow_settings() {
  if (cudnn_settings_ == backends::cudnn && cuda_settings_ == backends::cuda) return;
  wait_for_plans();
  plans_.clear();
  timings_.reset();
  cudnn_settings_ = backends::cudnn;
  cuda_settings_ = backends::cuda;
}

// A plan may own the code of kernels that are still queued. A stream that is being captured cannot be waited for.
void Context::wait_for_plans() {
  if (retained_ == nullptr) lane_->stream.synchronize();
}

void Context::retain(std::shared_ptr<const void> resource) {
  if (retained_ != nullptr) retained_->push_back(std::move(resource));
}

cx::DeviceSpan<std::byte> Context::workspace(std::size_t bytes) {
  if (bytes == 0) return {};
  std::shared_ptr<Storage>& held = lane_->workspace;
  if (held == nullptr || held->bytes() < static_cast<std::int64_t>(bytes)) {
    held.reset();
    held = allocate(static_cast<std::int64_t>(bytes), device_);
  }
  retain(held);
  return cx::DeviceSpan<std::byte>{static_cast<std::byte*>(held->data()), bytes};
}

void Context::synchronize() {
  kernels::IndexFault fault;
  cx::check(cudaMemcpyAsync(&fault, queue().fault, sizeof(fault), cudaMemcpyDeviceToHost, stream()),
            "waiting for the GPU");
  lane_->stream.synchronize();
  if (fault.source == kernels::IndexFault::none) return;
  cx::check(cudaMemsetAsync(queue().fault, 0, sizeof(fault), stream()), "clearing the fault record");
  raise(fault);
}

void check_cublas(cublasStatus_t status, std::string_view action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) fail<OutOfMemory>("matmul", "{}: out of memory", action);
  fail<Error>("matmul", "{}: {}", action, cublasLtGetStatusString(status));
}

BlockCache& block_cache(Device device) { return Context::of(device).blocks(); }

void with_queue(Device device, const std::function<void(const kernels::Queue&)>& body) {
  Context& context = Context::of(device);
  context.use([&] { body(context.queue()); });
}

void copy(void* target, Device to, const void* source, Device from, std::int64_t bytes) {
  // The target's block may have been freed by work that is still queued on its own stream.
  if (to.is_cuda() && from.is_cuda()) cuda::synchronize(to);
  Context& context = Context::of(from.is_cuda() ? from : to);
  context.use([&] {
    // CUDA has read pageable host memory by the time this returns, so an upload need not wait.
    if (bytes > 0)
      cx::check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, context.stream()), "copying a tensor");
    if (from.is_cuda()) context.synchronize();
  });
}

}  // namespace autograd::detail::gpu
