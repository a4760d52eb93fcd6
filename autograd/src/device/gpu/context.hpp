#pragma once

#include <cublasLt.h>

#include <atomic>
#include <cudnnxx/detail/lru.hpp>
#include <cudnnxx/handle.hpp>
#include <cudnnxx/plan_cache.hpp>
#include <cudnnxx/policy.hpp>
#include <cudnnxx/span.hpp>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <typeindex>
#include <unordered_map>
#include <vector>

#include "autograd/backends.hpp"
#include "base/check.hpp"
#include "base/layout.hpp"
#include "device/block_cache.hpp"
#include "device/gpu.hpp"
#include "device/storage.hpp"

namespace autograd::detail::gpu {

namespace cx = cudnnxx;

template <auto Destroy>
struct Destroyer {
  void operator()(auto* handle) const { Destroy(handle); }
};

/// Owns a handle of a C library.
template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

/// Nothing links the driver. Null if it lacks the function.
template <class Function>
Function* driver_function(const char* name) {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, nullptr);
  return reinterpret_cast<Function*>(function);
}

/// A planned library call, with its element type erased.
template <class Call>
using Runner = std::function<void(const Call&)>;

/// The runner of a call for `try_library` that the library has no kernel for.
template <class Call>
void decline(const Call& /*call*/) {}

/// All that the engine holds for one GPU. It has one stream, which threads take turns to use, and more lanes for the
/// inside of a compiled step. It is made on first use and never destroyed, since static tensors and CUDA's own shutdown
/// come in no fixed order at exit. What it holds on the GPU is released before either.
class Context {
 public:
  explicit Context(Device device);

  /// Throws Error if there is no such GPU.
  static Context& of(Device device);
  /// The contexts made so far.
  static std::vector<Context*> all();

  /// Calls `body` with the device current and the context locked, and turns what it throws into autograd's errors.
  void use(const std::function<void()>& body);

  /// Makes `use` throw from now on. It takes no lock.
  void abandon(std::string reason) { failure_ = new std::string{std::move(reason)}; }

  /// For destructors, which cannot `use` the context since that may throw. While the lock is held no other thread is
  /// capturing, which a wait for the stream or the device would spoil.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock();

  /// Frees the plans, handles, scratch memory and cached blocks, and caches no block from then on. Later work makes
  /// what it needs again. It does nothing if another thread has the context, or the GPU has failed or stays busy.
  void release() noexcept;

  [[nodiscard]] BlockCache& blocks() { return blocks_; }
  [[nodiscard]] cudaStream_t main_stream() const { return main_.stream.native(); }

  /// @name For use inside `use`
  /// @{
  /// Makes the stream, scratch memory, cuDNN handle and workspace those of another lane. 0 is the main one.
  void select_lane(std::size_t lane);

  kernels::Queue queue();
  [[nodiscard]] cudaStream_t stream() const { return lane_->stream.native(); }
  cx::HandleView cudnn();
  cublasLtHandle_t cublas();

  /// The policy that backends::cudnn asks for.
  cx::Policy policy();

  /// Scratch memory that lasts until the next call, or as long as the graph that is being captured.
  cx::DeviceSpan<std::byte> workspace(std::size_t bytes);

  /// Runs `call` with the plan for its problem, from `plan()` if there is none yet.
  template <class Call, class Plan>
  void run_planned(const Call& call, const Plan& plan) {
    Plans<Call>& plans = plans_for<Call>();
    const auto* const found = plans.find(call.problem);
    auto planned = found != nullptr ? *found : nullptr;
    if (planned == nullptr || (planned->is_cramped && has_room_again())) {
      if (planned != nullptr || plans.is_full()) wait_for_plans();
      Planned<Call> made;
      made.is_cramped = !plan_with_room([&] { made.runner = plan(); });
      plans.put(call.problem, planned = std::make_shared<const Planned<Call>>(std::move(made)));
    }
    retain(planned);
    planned->runner(call);
  }

  template <class Call>
  [[nodiscard]] bool has_plan(const decltype(Call::problem)& problem) {
    return plans_for<Call>().find(problem) != nullptr;
  }

  /// Frees the cached blocks if the GPU is short of the memory that libraries take by themselves. Returns whether it
  /// has enough then.
  bool make_room();

  /// Waits for the stream, and throws the first fault that a kernel has reported since the last time.
  void synchronize();

  /// While it is set, the plans and the memory in use are added to `list`.
  void retain_into(std::vector<std::shared_ptr<const void>>* list) { retained_ = list; }
  /// @}

 private:
  template <class Call>
  struct Planned {
    Runner<Call> runner;
    /// Made with little memory free, where a library may offer a worse kernel or none. It lasts only until there is
    /// room.
    bool is_cramped = false;
  };

  /// They are shared, since a CUDA graph may outlive their place here.
  template <class Call>
  using Plans = cx::detail::Lru<decltype(Call::problem), std::shared_ptr<const Planned<Call>>>;

  template <class Call>
  Plans<Call>& plans_for() {
    follow_settings();
    std::shared_ptr<void>& held = plans_[typeid(Call)];
    if (held == nullptr) held = std::make_shared<Plans<Call>>(1024);
    return *static_cast<Plans<Call>*>(held.get());
  }

  /// A stream, and what two streams cannot share.
  struct Lane {
    explicit Lane(Device device) : stream(cx::Device{device.index()}) {}
    void release() noexcept;

    cx::Stream stream;
    std::shared_ptr<void> scratch;
    std::optional<cx::Handle> cudnn;
    std::shared_ptr<Storage> workspace;
  };

  bool plan_with_room(const std::function<void()>& plan);
  bool has_room_again();
  void follow_settings();
  void wait_for_plans();
  void retain(std::shared_ptr<const void> resource);

  Device device_;
  std::recursive_mutex mutex_;
  std::atomic<const std::string*> failure_ = nullptr;
  BlockCache blocks_;
  Lane main_;
  std::unordered_map<std::size_t, Lane> other_lanes_;
  Lane* lane_ = &main_;
  std::shared_ptr<void> fault_;
  Owned<cublasLtHandle_t, cublasLtDestroy> cublas_;
  std::vector<std::shared_ptr<const void>>* retained_ = nullptr;

  backends::CudnnSettings cudnn_settings_;
  backends::CudaSettings cuda_settings_;
  std::unique_ptr<cx::PlanCache> timings_;
  std::unordered_map<std::type_index, std::shared_ptr<void>> plans_;  ///< A `Plans` for each type of call.
};

/// Throws Error, or OutOfMemory, unless a cuBLAS call succeeded.
void check_cublas(cublasStatus_t status, std::string_view action);

/// Whether this thread is launching the steps of a compiled program, which will run many times.
bool is_in_program();

}  // namespace autograd::detail::gpu
