#include "compile/ranks.hpp"

#include <array>
#include <atomic>

#include "ops/training/collective.hpp"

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
  if (last == nullptr || last->ranks == 1) return wish;

  // A rank that reads a value on the host runs its collectives sooner than the others.
  std::array<std::int64_t, 3> least{wish.graph, -wish.graph, wish.may_capture ? 1 : 0};
  last->agree_on_least(fmt::format("the launch of a compiled step with {} collectives", count), least, last->timeout);
  ++agreements;
  return {least[0] == -least[1] ? wish.graph : 0, least[2] == 1};
}

std::int64_t name_of_new_graph() { return agreements + 1; }

}  // namespace autograd::detail
