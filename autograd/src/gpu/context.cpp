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

}  // namespace

Context::Context(Device device) : device_(device), stream_(cx::Device{device.index()}), blocks_(memory_of(device)) {
  void* fault = nullptr;
  cx::check(cudaMalloc(&fault, sizeof(kernels::IndexFault)), "allocating the fault record");
  cx::check(cudaMemsetAsync(fault, 0, sizeof(kernels::IndexFault), stream()), "clearing the fault record");
  cx::check(cudaMalloc(&queue_.scratch, kernels::Queue::scratch_bytes), "allocating scratch memory");
  queue_.stream = stream();
  queue_.fault = static_cast<kernels::IndexFault*>(fault);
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
  if (!cudnn_) cudnn_.emplace(stream_);
  return cudnn_->view();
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
  if (retained_ == nullptr) stream_.synchronize();
}

void Context::retain(std::shared_ptr<const void> resource) {
  if (retained_ != nullptr) retained_->push_back(std::move(resource));
}

cx::DeviceSpan<std::byte> Context::workspace(std::size_t bytes) {
  if (bytes == 0) return {};
  if (workspace_ == nullptr || workspace_->bytes() < static_cast<std::int64_t>(bytes)) {
    workspace_.reset();
    workspace_ = allocate(static_cast<std::int64_t>(bytes), device_);
  }
  retain(workspace_);
  return cx::DeviceSpan<std::byte>{static_cast<std::byte*>(workspace_->data()), bytes};
}

void Context::synchronize() {
  kernels::IndexFault fault;
  cx::check(cudaMemcpyAsync(&fault, queue_.fault, sizeof(fault), cudaMemcpyDeviceToHost, stream()),
            "waiting for the GPU");
  stream_.synchronize();
  if (fault.source == kernels::IndexFault::none) return;
  cx::check(cudaMemsetAsync(queue_.fault, 0, sizeof(fault), stream()), "clearing the fault record");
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
