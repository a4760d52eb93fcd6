// A program of its own, since its NCCL is a mock and its GPU is of no use afterwards.
#include <nccl.h>

#include <atomic>
#include <autograd/compile.hpp>
#include <thread>

#include "group.hpp"

namespace {

std::atomic<bool> is_link_down = false;
std::atomic<bool> has_failed = false;
std::atomic<bool> is_aborted = false;

/// On the stream, as NCCL's kernels are. Over a lost link they wait until they are aborted.
void exchange(void* /*unused*/) {
  if (!is_link_down) return;
  has_failed = true;
  while (!is_aborted) std::this_thread::yield();
}

}  // namespace

// NOLINTBEGIN(*-identifier-naming, *-inconsistent-declaration-parameter-name)
ncclResult_t ncclGetUniqueId(ncclUniqueId* /*id*/) { return ncclSuccess; }
ncclResult_t ncclCommInitRank(ncclComm_t* /*made*/, int /*ranks*/, ncclUniqueId /*id*/, int /*rank*/) {
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* /*source*/, void* /*target*/, std::size_t /*count*/, ncclDataType_t /*type*/,
                           ncclRedOp_t /*op*/, ncclComm_t /*communicator*/, cudaStream_t stream) {
  return cudaLaunchHostFunc(stream, exchange, nullptr) == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*communicator*/, ncclResult_t* error) {
  *error = has_failed ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t /*communicator*/) {
  is_aborted = true;
  return ncclSuccess;
}
// NOLINTEND(*-identifier-naming, *-inconsistent-declaration-parameter-name)

TEST_CASE("an error inside an exchange of a compiled step is thrown, and no result is read", "[gpu]") {
  NEEDS_GPU();
  const distributed::ProcessGroup group = group_on(ag::Device::cuda());
  const Tensor total = ag::zeros({}, {.device = group.device()});
  auto step = ag::compile([&] { group.all_reduce(total.add_(1)); });
  for (int i = 0; i < 4; ++i) step();
  CHECK(total.item<int>() == 4);

  is_link_down = true;
  CHECK_REFUSED((step(), total.item<int>()), "NCCL failed in an exchange: remote process exited");
  CHECK_REFUSED(step(), "NCCL failed in an exchange");
  CHECK_REFUSED(group.all_reduce(total), "NCCL failed in an exchange");
}
