#include "base/check.hpp"
#include "distributed/libraries.hpp"

namespace autograd {

bool distributed::is_nccl_available() noexcept { return false; }

namespace detail::nccl {
namespace {

[[noreturn]] void refuse() {
  fail<Error>("ProcessGroup", "this build has no NCCL; install it and configure with -Dnccl=enabled");
}

}  // namespace

std::array<std::byte, 16> identity(Device /*device*/) { refuse(); }
std::shared_ptr<const Transport> connect(const World& /*world*/, Device /*device*/, const Transport& /*host*/) {
  refuse();
}

}  // namespace detail::nccl
}  // namespace autograd
