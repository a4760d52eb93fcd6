// Work goes to an object's own GPU, whichever is current. Few machines have two, so this program replaces the calls of
// CUDA and cuDNN that cudnnxx makes with ones that note the current device.

#include <array>
#include <memory>
#include <string>
#include <vector>

#include <cudnnxx/cudnnxx.hpp>

#include "planner/planner.hpp"
#include "support/test.hpp"

namespace cx = cudnnxx;
namespace detail = cudnnxx::detail;

namespace {

using Calls = std::vector<std::string>;

int current = 0;
Calls calls;
std::array<char, 1> any_object;
alignas(256) std::array<char, 256> memory;
cudaStream_t stream_of_handle = nullptr;
cudaError_t fault = cudaSuccess;

template <class Status = cudaError_t>
Status called(const char* name) {
  calls.push_back(fmt::format("{} on {}", name, current));
  return Status{};
}

struct Work final : detail::Executable {
  void run(cudnnHandle_t /*handle*/, detail::Pointers /*operands*/, void* /*workspace*/) const override {
    called("run");
  }
};

struct WorkPlan : cx::Plan {
  using Plan::Plan;
  using Plan::run;
};

WorkPlan plan_work(cx::HandleView handle) {
  const auto candidates = [](const detail::Target& /*target*/, cx::Search /*search*/) {
    called("plan");
    return std::vector<detail::Candidate>{{"work", {}, [] { return std::make_shared<Work>(); }}};
  };
  return WorkPlan{make_plan(handle, detail::Problem{"work", {}, candidates}, cx::Policy{})};
}

}  // namespace

// NOLINTBEGIN(*-identifier-naming, *-named-parameter, *-inconsistent-declaration-parameter-name)
cudaError_t cudaGetDevice(int* device) {
  *device = current;
  return cudaSuccess;
}
cudaError_t cudaSetDevice(int device) {
  current = device;
  return cudaSuccess;
}
cudaError_t cudaDeviceGetAttribute(int*, cudaDeviceAttr, int) { return cudaSuccess; }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  *stream = reinterpret_cast<cudaStream_t>(any_object.data());
  return called("make a stream");
}
cudaError_t cudaMallocAsync(void** data, std::size_t, cudaStream_t) {
  *data = memory.data();
  return called("allocate");
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t*, unsigned) { return fault; }
cudaError_t cudaEventDestroy(cudaEvent_t) { return fault; }
cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return called("wait"); }
cudaError_t cudaMemsetAsync(void*, int, std::size_t, cudaStream_t) { return called("zero"); }
cudaError_t cudaMemcpyAsync(void*, const void*, std::size_t, cudaMemcpyKind, cudaStream_t) { return called("copy"); }
cudaError_t cudaFreeAsync(void*, cudaStream_t) { return called("free"); }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = reinterpret_cast<cudnnHandle_t>(any_object.data());
  return called<cudnnStatus_t>("make a handle");
}
cudnnStatus_t cudnnSetStream(cudnnHandle_t, cudaStream_t stream) {
  stream_of_handle = stream;
  return called<cudnnStatus_t>("set the stream");
}
cudnnStatus_t cudnnGetStream(cudnnHandle_t, cudaStream_t* stream) {
  *stream = stream_of_handle;
  return CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnDestroy(cudnnHandle_t) { return called<cudnnStatus_t>("destroy a handle"); }
// NOLINTEND(*-identifier-naming, *-named-parameter, *-inconsistent-declaration-parameter-name)

TEST_CASE("objects keep their GPU when the current one changes, and leave it current") {
  current = 1;
  calls.clear();
  const cx::Stream stream;
  current = 0;
  const cx::Handle handle{stream};
  plan_work(handle).run(handle, {}, {});
  static_cast<void>(cx::DeviceBuffer<int>::zeros(1, stream).to_host());

  CHECK(calls == Calls{"make a stream on 1", "make a handle on 1", "set the stream on 1", "plan on 1", "run on 1",
                       "allocate on 1", "zero on 1", "copy on 1", "wait on 1", "free on 1"});
  CHECK(handle.stream().native() == stream.native());
  CHECK(current == 0);
}

TEST_CASE("a plan and a handle refuse what belongs to another GPU") {
  const cx::Stream first{cx::Device{0}}, second{cx::Device{1}};
  cx::Handle handle{first};
  const cx::Handle other{second};
  const WorkPlan plan = plan_work(other);
  calls.clear();
  CHECK_THROWS_WITH(handle.set_stream(second), ContainsSubstring("the stream is of GPU 1"));
  CHECK_THROWS_WITH(plan.run(handle, {}, {}), ContainsSubstring("the plan is for GPU 1"));
  CHECK(calls.empty());
}

TEST_CASE("a handle is destroyed on its own GPU, unless that has had a fault") {
  current = 0;
  const cx::Stream stream{cx::Device{1}};
  for (const cudaError_t status : {cudaErrorIllegalAddress, cudaSuccess}) {
    auto handle = std::make_unique<cx::Handle>(stream);
    calls.clear();
    fault = status;
    handle.reset();
    CHECK(calls == (status == cudaSuccess ? Calls{"destroy a handle on 1"} : Calls{}));
  }
}
