#include <mpi.h>

#include <algorithm>
#include <cstring>
#include <thread>
#include <vector>

#include "base/check.hpp"
#include "distributed/libraries.hpp"

namespace autograd {

bool distributed::is_mpi_available() noexcept { return true; }

namespace detail::mpi {
namespace {

using distributed::ReduceOp;
using Clock = std::chrono::steady_clock;

/// MPI counts in ints, so a longer array goes in pieces.
constexpr std::int64_t piece_bytes = std::int64_t{1} << 28;

MPI_Comm communicator = MPI_COMM_NULL;
World world;
/// A request that failed may still point at memory that is gone, so MPI must not run again.
bool is_broken = false;

void check(int status, std::string_view action) {
  if (status == MPI_SUCCESS) return;
  is_broken = true;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  fail<Error>("ProcessGroup", "MPI failed on rank {} while {}: {}", world.rank, action, text.data());
}

/// Starts a request and polls it, since MPI's own waits have no time limit.
template <class Start>
void complete(std::string_view action, Timeout timeout, std::int64_t bytes, const Start& start) {
  MPI_Request request = MPI_REQUEST_NULL;
  check(start(&request), action);
  const Clock::time_point began = Clock::now();
  for (int is_done = 0;;) {
    check(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), action);
    if (is_done != 0) return;
    const auto waited = std::chrono::duration_cast<Timeout>(Clock::now() - began);
    is_broken = waited > timeout;
    require<Error>(!is_broken, "ProcessGroup",
                   "rank {} waited {:g} s for the others while {}; one has died or is stuck", world.rank,
                   static_cast<double>(timeout.count()) / 1000, action);
    // Data moves only while it is polled, but a short message that is late means a rank that is busy.
    if (bytes <= 1024 && waited > Timeout{2}) {
      std::this_thread::sleep_for(std::chrono::microseconds{50});
    } else {
      std::this_thread::yield();
    }
  }
}

MPI_Datatype type_of(DType dtype) {
  switch (dtype) {
    case int32: return MPI_INT32_T;
    case int64: return MPI_INT64_T;
    case float32: return MPI_FLOAT;
    case float64: return MPI_DOUBLE;
    default: return MPI_UINT8_T;
  }
}

MPI_Op op_of(ReduceOp op) {
  switch (op) {
    case ReduceOp::product: return MPI_PROD;
    case ReduceOp::min: return MPI_MIN;
    case ReduceOp::max: return MPI_MAX;
    default: return MPI_SUM;
  }
}

void run_piece(const Exchange& exchange, std::int64_t offset, int bytes, Timeout timeout) {
  char* const data = static_cast<char*>(exchange.data) + offset;
  switch (exchange.kind) {
    case Exchange::Kind::all_reduce:
      return complete("reducing", timeout, bytes, [&](MPI_Request* request) {
        return MPI_Iallreduce(MPI_IN_PLACE, data, bytes / static_cast<int>(element_size(exchange.dtype)),
                              type_of(exchange.dtype), op_of(exchange.op), communicator, request);
      });
    case Exchange::Kind::broadcast:
      return complete("broadcasting", timeout, bytes, [&](MPI_Request* request) {
        return MPI_Ibcast(data, bytes, MPI_BYTE, exchange.root, communicator, request);
      });
    case Exchange::Kind::all_gather: break;
  }
  std::vector<char> pieces(static_cast<std::size_t>(bytes) * world.size);
  complete("gathering", timeout, bytes, [&](MPI_Request* request) {
    return MPI_Iallgather(data, bytes, MPI_BYTE, pieces.data(), bytes, MPI_BYTE, communicator, request);
  });
  for (std::int64_t rank = 0; rank < world.size; ++rank) {
    std::memcpy(static_cast<char*>(exchange.gathered) + (rank * exchange.bytes()) + offset, &pieces[rank * bytes],
                bytes);
  }
}

}  // namespace

bool is_started() {
  int started = 0;
  MPI_Initialized(&started);
  return started != 0;
}

World join() {
  constexpr std::string_view action = "starting";
  int threading = 0;
  if (!is_started()) check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading), action);
  check(MPI_Comm_dup(MPI_COMM_WORLD, &communicator), action);
  check(MPI_Comm_set_errhandler(communicator, MPI_ERRORS_RETURN), action);
  check(MPI_Comm_rank(communicator, &world.rank), action);
  check(MPI_Comm_size(communicator, &world.size), action);
  MPI_Comm machine = MPI_COMM_NULL;
  check(MPI_Comm_split_type(communicator, MPI_COMM_TYPE_SHARED, world.rank, MPI_INFO_NULL, &machine), action);
  check(MPI_Comm_rank(machine, &world.local_rank), action);
  check(MPI_Comm_free(&machine), action);
  return world;
}

void finish() { MPI_Finalize(); }

void run(const Exchange& exchange, Timeout timeout) {
  require<Error>(!is_broken, "ProcessGroup", "rank {} has lost touch with the others", world.rank);
  for (std::int64_t offset = 0; offset < exchange.bytes(); offset += piece_bytes) {
    run_piece(exchange, offset, static_cast<int>(std::min(piece_bytes, exchange.bytes() - offset)), timeout);
  }
}

}  // namespace detail::mpi
}  // namespace autograd
