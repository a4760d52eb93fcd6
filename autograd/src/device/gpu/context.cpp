#include "device/gpu/context.hpp"

#include <cuda.h>
#include <unistd.h>

#include <chrono>
#include <limits>
#include <thread>

#include "device/faults.hpp"

namespace autograd::detail::gpu {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<std::unique_ptr<Context>> contexts;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

/// The main thread's own objects are destroyed first at exit: before CUDA shuts down, and before the libraries that
/// cuDNN loads on demand, which a static object or `atexit` could not count on.
struct ReleaseAtExit {
  ~ReleaseAtExit() {
    if (gettid() != getpid()) return;
    for (Context* const context : Context::all()) context->release();
  }
};

[[maybe_unused]] const ReleaseAtExit* const release_at_exit = [] {
  thread_local const ReleaseAtExit own;
  return &own;
}();

/// Whether the stream's work succeeds soon. An exchange with a rank that has died never ends.
bool comes_to_rest(cudaStream_t stream) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds{2};
  cudaError_t status = cudaStreamQuery(stream);
  for (; status == cudaErrorNotReady && std::chrono::steady_clock::now() < limit; status = cudaStreamQuery(stream)) {
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
  return status == cudaSuccess;
}

bool has_primary_context(int device) {
  static const auto get_state = driver_function<decltype(cuDevicePrimaryCtxGetState)>("cuDevicePrimaryCtxGetState");
  unsigned flags = 0;
  int active = 0;
  return get_state != nullptr && get_state(device, &flags, &active) == CUDA_SUCCESS && active != 0;
}

/// Makes `device` the thread's current one for good, if the process does not use the one that is. CUDA would otherwise
/// open a context there, of some hundred MiB, on the way back from a call or in one that names no device.
void leave_unused_device(Device device) noexcept {
  int current = 0;
  if (cudaGetDevice(&current) == cudaSuccess && current != device.index() && !has_primary_context(current)) {
    cudaSetDevice(device.index());
  }
}

/// Enough to load a library's kernels and make its handles.
constexpr std::int64_t planning_room = std::int64_t{256} << 20;

std::int64_t free_memory() {
  std::size_t free = 0;
  std::size_t total = 0;
  cx::check(cudaMemGetInfo(&free, &total), "asking for the GPU's free memory");
  return static_cast<std::int64_t>(free);
}

template <class Body>
auto translating(Device device, const Body& body) {
  leave_unused_device(device);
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

BlockCache::Source memory_of(Device device, std::recursive_mutex& mutex) {
  const auto allocate = [device](std::int64_t bytes) {
    return translating(device, [&] {
      void* block = nullptr;
      const cudaError_t status = cudaMalloc(&block, bytes);
      if (status != cudaErrorMemoryAllocation) cx::check(status, "allocating memory");
      if (status != cudaSuccess) cudaGetLastError();
      return block;
    });
  };
  // cudaFree waits for the whole device, so it must not meet another thread's capture.
  const auto free = [device, &mutex](void* block) {
    const std::scoped_lock lock{mutex};
    leave_unused_device(device);
    cudaFree(block);
  };
  return {device, allocate, free, std::numeric_limits<std::int64_t>::max()};
}

std::shared_ptr<void> allocate_uncached(std::size_t bytes) {
  void* memory = nullptr;
  cx::check(cudaMalloc(&memory, bytes), "allocating scratch memory");
  return Owned<void*, cudaFree>{memory};
}

}  // namespace

void Context::Lane::release() noexcept {
  cudnn.reset();
  workspace.reset();
  scratch.reset();
}

// The queue's memory is taken now, before tensors can fill the GPU.
Context::Context(Device device) : device_(device), blocks_(memory_of(device, mutex_)), main_(device) { queue(); }

void Context::select_lane(std::size_t lane) {
  lane_ = lane == 0 ? &main_ : &other_lanes_.try_emplace(lane, device_).first->second;
}

Context& Context::of(Device device) {
  require(device.is_cuda(), "cuda", "expected a GPU, got {}", device);
  Registry& known = registry();
  const std::scoped_lock lock{known.mutex};
  known.contexts.resize(cuda::device_count());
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
  if (failure_ == nullptr) translating(device_, body);
  if (const std::string* const reason = failure_) fail<Error>(to_string(device_), "{}", *reason);
}

std::unique_lock<std::recursive_mutex> Context::lock() {
  leave_unused_device(device_);
  return std::unique_lock{mutex_};
}

void Context::release() noexcept {
  leave_unused_device(device_);
  const std::unique_lock lock{mutex_, std::try_to_lock};
  if (!lock || !comes_to_rest(main_stream())) return;
  plans_.clear();
  timings_.reset();
  cublas_.reset();
  main_.release();
  for (auto& [number, lane] : other_lanes_) lane.release();
  fault_.reset();
  blocks_.stop_keeping();
}

kernels::Queue Context::queue() {
  if (fault_ == nullptr) {
    std::shared_ptr<void> fault = allocate_uncached(sizeof(kernels::IndexFault));
    cx::check(cudaMemsetAsync(fault.get(), 0, sizeof(kernels::IndexFault), stream()), "clearing the fault record");
    fault_ = std::move(fault);
  }
  if (lane_->scratch == nullptr) lane_->scratch = allocate_uncached(kernels::Queue::scratch_bytes);
  if (retained_ != nullptr) retained_->insert(retained_->end(), {fault_, lane_->scratch});
  return {stream(), static_cast<kernels::IndexFault*>(fault_.get()), lane_->scratch.get()};
}

cx::HandleView Context::cudnn() {
  if (!lane_->cudnn) lane_->cudnn.emplace(lane_->stream);
  return lane_->cudnn->view();
}

cublasLtHandle_t Context::cublas() {
  if (cublas_ == nullptr) {
    cublasLtHandle_t created = nullptr;
    check_cublas(cublasLtCreate(&created), "starting cuBLASLt");
    cublas_.reset(created);
  }
  return cublas_.get();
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

bool Context::make_room() {
  const std::int64_t free = free_memory();
  // A timed search allocates operands and workspaces of any size. Freeing waits for the GPU, which a capture cannot.
  const bool is_short = free < 2 * planning_room || (backends::cudnn.benchmark && free < blocks_.bytes_kept());
  if (!is_short || retained_ != nullptr) return free >= planning_room;
  blocks_.release();
  return free_memory() >= planning_room;
}

bool Context::plan_with_room(const std::function<void()>& plan) {
  const bool has_room = make_room();
  try {
    plan();
  } catch (const cx::OutOfMemory&) {
    if (retained_ != nullptr || blocks_.bytes_kept() == 0) throw;
    blocks_.release();
    plan();
  }
  return has_room;
}

bool Context::has_room_again() {
  return retained_ == nullptr && free_memory() + blocks_.bytes_kept() >= 2 * planning_room;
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

void synchronize(Device device) {
  Context& context = Context::of(device);
  context.use([&] { context.synchronize(); });
}

void check_last_launch(std::string_view op) { cx::check(cudaGetLastError(), fmt::format("launching {}", op)); }

void abandon(Device device, std::string reason) { Context::of(device).abandon(std::move(reason)); }

void copy(void* target, Device to, const void* source, Device from, std::int64_t bytes) {
  // The target's block may have been freed by work that is still queued on its own stream.
  if (to.is_cuda() && from.is_cuda()) cuda::synchronize(to);
  Context& context = Context::of(from.is_cuda() ? from : to);
  context.use([&] {
    if (bytes > 0)
      cx::check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, context.stream()), "copying a tensor");
    if (from.is_cuda()) return context.synchronize();
    // CUDA has read pageable memory by now, but reads pinned memory only when the stream gets there.
    cudaPointerAttributes memory{};
    if (bytes > 0) cx::check(cudaPointerGetAttributes(&memory, source), "copying a tensor");
    if (memory.type != cudaMemoryTypeUnregistered)
      cx::check(cudaStreamSynchronize(context.stream()), "copying a tensor");
  });
}

}  // namespace autograd::detail::gpu

void autograd::detail::wait_for_all_streams(Device device) noexcept try {
  if (device.is_cuda()) gpu::Context::of(device).use(cudaDeviceSynchronize);
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): a GPU that has failed does no more work
}
