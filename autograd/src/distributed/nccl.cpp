#include <cuda_runtime_api.h>
#include <nccl.h>

#include <bit>
#include <map>

#include "base/check.hpp"
#include "base/types.hpp"
#include "device/gpu.hpp"
#include "distributed/libraries.hpp"
#include "distributed/watchdog.hpp"

namespace autograd {

bool distributed::is_nccl_available() noexcept { return true; }

namespace detail::nccl {
namespace {

using distributed::ReduceOp;

void check(ncclResult_t status, std::string_view action) {
  if (status == ncclSuccess) return;
  fail<Error>("ProcessGroup", "NCCL failed while {}: {}. {}", action, ncclGetErrorString(status),
              ncclGetLastError(nullptr));
}

ncclDataType_t type_of(DType dtype) {
#define AUTOGRAD_ROW(dtype, name, stored, cudnn, cublas, nccl) nccl,
  constexpr std::array types{AUTOGRAD_TYPES(AUTOGRAD_ROW)};
#undef AUTOGRAD_ROW
  return types.at(static_cast<std::size_t>(dtype));
}

ncclRedOp_t op_of(ReduceOp op) {
  switch (op) {
    case ReduceOp::avg: return ncclAvg;
    case ReduceOp::product: return ncclProd;
    case ReduceOp::min: return ncclMin;
    case ReduceOp::max: return ncclMax;
    default: return ncclSum;
  }
}

ncclComm_t make_communicator(const World& world, Device device, const Transport& host) {
  ncclUniqueId id{};
  if (world.rank == 0) check(ncclGetUniqueId(&id), "starting");
  if (world.size > 1) host.run({.kind = Exchange::Kind::broadcast, .dtype = uint8, .count = sizeof(id), .data = &id});
  ncclComm_t communicator = nullptr;
  gpu::with_queue(device, [&](const kernels::Queue& /*queue*/) {
    check(ncclCommInitRank(&communicator, world.size, id, world.rank), "connecting the ranks");
  });
  return communicator;
}

std::string error_of(ncclComm_t communicator) {
  ncclResult_t state = ncclSuccess;
  if (const ncclResult_t status = ncclCommGetAsyncError(communicator, &state); status != ncclSuccess) state = status;
  if (state == ncclSuccess || state == ncclInProgress) return {};
  return fmt::format("NCCL failed in an exchange: {}. {}", ncclGetErrorString(state), ncclGetLastError(nullptr));
}

class NcclTransport final : public Transport {
 public:
  NcclTransport(const World& world, Device device, const Transport& host)
      : device_(device),
        communicator_(make_communicator(world, device, host)),
        // An aborted exchange leaves its tensors half done, and all that was queued after it goes on from those.
        watchdog_({.poll = [this] { return error_of(communicator_); },
                   .report = [device](const std::string& error) { gpu::abandon(device, error); },
                   .abort = [this] { ncclCommAbort(communicator_); }}) {}

  void run(const Exchange& exchange) const override {
    gpu::with_queue(device_,
                    [&](const kernels::Queue& queue) { watchdog_.guard([&] { enqueue(exchange, queue.stream); }); });
  }

  [[nodiscard]] bool is_capturable() const override { return true; }

 private:
  void enqueue(const Exchange& exchange, cudaStream_t stream) const {
    void* const data = exchange.data;
    const auto count = static_cast<std::size_t>(exchange.count);
    const ncclDataType_t type = type_of(exchange.dtype);
    switch (exchange.kind) {
      case Exchange::Kind::all_reduce:
        return check(ncclAllReduce(data, data, count, type, op_of(exchange.op), communicator_, stream), "reducing");
      case Exchange::Kind::broadcast:
        return check(ncclBroadcast(data, data, count, type, exchange.root, communicator_, stream), "broadcasting");
      case Exchange::Kind::all_gather:
        return check(ncclAllGather(data, exchange.gathered, count, type, communicator_, stream), "gathering");
    }
  }

  Device device_;
  ncclComm_t communicator_;
  Watchdog watchdog_;
};

}  // namespace

std::array<std::byte, 16> identity(Device device) {
  cudaDeviceProp properties{};
  const cudaError_t status = cudaGetDeviceProperties(&properties, device.index());
  require<Error>(status == cudaSuccess, "ProcessGroup", "{} cannot be used: {}", device, cudaGetErrorString(status));
  return std::bit_cast<std::array<std::byte, 16>>(properties.uuid);
}

std::shared_ptr<const Transport> connect(const World& world, Device device, const Transport& host) {
  // Communicators last as long as the process. Destroying one waits for every graph that holds it, and for ranks that
  // may have died.
  static auto* const of_device = new std::map<int, std::shared_ptr<const Transport>>;
  std::shared_ptr<const Transport>& transport = (*of_device)[device.index()];
  if (transport == nullptr) transport = std::make_shared<NcclTransport>(world, device, host);
  return transport;
}

}  // namespace detail::nccl
}  // namespace autograd
