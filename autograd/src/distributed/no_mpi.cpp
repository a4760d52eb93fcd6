#include "base/check.hpp"
#include "distributed/libraries.hpp"

namespace autograd {

bool distributed::is_mpi_available() noexcept { return false; }

namespace detail::mpi {
namespace {

[[noreturn]] void refuse() {
  fail<Error>("ProcessGroup",
              "several processes were started, but this build has no MPI; install libopenmpi-dev and configure with "
              "-Dmpi=enabled");
}

}  // namespace

bool is_started() { return false; }
World join() { refuse(); }
void finish() {}
void run(const Exchange& /*exchange*/, Timeout /*timeout*/) { refuse(); }

}  // namespace detail::mpi
}  // namespace autograd
