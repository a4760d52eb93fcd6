#include "compile/ranks.hpp"

#include <array>
#include <atomic>

#include "distributed/world.hpp"
#include "ops/collective.hpp"

namespace autograd::detail {
namespace {

std::atomic<std::int64_t> agreements{0};

}  // namespace

Launch agree_on_launch(const Record& record, Launch wish) {
  const Collective* last = nullptr;
  int count = 0;
  for (const Record::Step& step : record.steps) {
    const Op& op = *step.op;
    if (typeid(op) != typeid(Collective)) continue;
    last = static_cast<const Collective*>(&op);
    ++count;
  }
  if (last == nullptr || world().size == 1) return wish;

  // A rank that reads a value on the host runs its collectives sooner than the others.
  agree(fmt::format("the launch of a compiled step with {} collectives", count), last->timeout);
  std::array<std::int64_t, 3> least{wish.graph, -wish.graph, wish.may_capture ? 1 : 0};
  mpi::run({.op = distributed::ReduceOp::min, .dtype = int64, .count = std::ssize(least), .data = least.data()},
           last->timeout);
  ++agreements;
  return {least[0] == -least[1] ? wish.graph : 0, least[2] == 1};
}

std::int64_t name_of_new_graph() { return agreements + 1; }

}  // namespace autograd::detail
