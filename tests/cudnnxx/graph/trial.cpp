#include "trial.hpp"

#include <algorithm>
#include <cstdlib>

#include "graph/program.hpp"

namespace testing {

namespace {

namespace detail = cx::detail;

struct ErasedPlan : cx::Plan {
  using Plan::Plan;
  using Plan::run;
};

const std::vector<detail::Slot>& slots_of(const detail::builder::Builder& graph) { return graph.program().slots; }

/// Memory is no better aligned than its descriptor promises.
std::size_t offset_of(const detail::Slot& slot) { return slot.layout.alignment().bytes % cx::Alignment::full; }

std::string engine_of(const std::string& configuration) { return configuration.substr(0, configuration.find(':')); }

}  // namespace

Trial::Trial(const detail::builder::Builder& graph) : graph_{graph} {
  for (const detail::Slot& slot : slots_of(graph)) {
    const double reach = slot.layout.type() == CUDNN_DATA_INT8 ? 127.9 : 1;
    if (slot.use != detail::Use::write) randomize(slot.name, -reach, reach);
  }
}

const detail::Layout& Trial::layout(const std::string& name) const {
  const std::vector<detail::Slot>& slots = slots_of(graph_);
  return slots.at(std::ranges::find(slots, name, &detail::Slot::name) - slots.begin()).layout;
}

Shape Trial::dims(const std::string& name) const { return {layout(name).dims().begin(), layout(name).dims().end()}; }

void Trial::randomize(const std::string& name, double low, double high) {
  inputs_.insert_or_assign(name, random(dims(name), layout(name).type(), low, high));
}

void Trial::expect(const std::string& name, const HostTensor& values, std::optional<double> tolerance) {
  CHECK(values.dims == dims(name));
  expected_.insert_or_assign(name, std::pair{values, tolerance.value_or(testing::tolerance(layout(name).type()))});
}

void Trial::run(const detail::SharedPlan& state) {
  std::vector<std::vector<std::byte>> host;
  std::vector<cx::Workspace> device;
  std::vector<detail::Memory> operands;
  for (const detail::Slot& slot : state->slots) {
    const auto input = inputs_.find(slot.name);
    host.push_back(input != inputs_.end() ? to_memory(input->second, slot.layout)
                                          : std::vector(slot.layout.size_bytes(), std::byte{0xff}));
    host.back().insert(host.back().begin(), offset_of(slot), std::byte{0xff});
    device.push_back(cx::Workspace::from_host(host.back(), gpu().stream));
    std::byte* const memory = slot.use == detail::Use::host_scalar ? host.back().data() : device.back().data();
    operands.push_back({memory + offset_of(slot), slot.layout.size(), true});
  }
  auto workspace = cx::Workspace::from_host(std::vector(state->workspace_size, std::byte{0xff}), gpu().stream);
  ErasedPlan{state}.run(gpu().handle, operands, workspace);
  for (std::size_t i = 0; const detail::Slot& slot : state->slots) {
    outputs_.insert_or_assign(slot.name, from_memory(device[i++].to_host().data() + offset_of(slot), slot.layout));
  }
}

void Trial::check(cx::Policy policy) {
  INFO(graph_.to_string());
  const std::vector candidates = detail::builder::problem_of(graph_.program())
                                     .candidates(detail::Target::of(gpu().handle), cx::Search::heuristics);
  const auto plan = [&] { return detail::builder::plan_graph(gpu().handle, graph_, policy); };
  detail::SharedPlan state;
  CHECK_NOTHROW(state = plan());
  for (; state; state = detail::unless_unsupported(plan).value_or(nullptr)) {
    INFO(state->engine);
    // A race in a kernel shows only on some runs.
    for (int repetition = 0; repetition < 3; ++repetition) {
      run(state);
      for (const auto& [name, expectation] : expected_) {
        INFO(name);
        CHECK(relative_error(output(name), expectation.first) <= expectation.second);
      }
    }
    policy.exclude.push_back(engine_of(state->engine));
    if (std::getenv("CUDNNXX_TEST_EVERY_ENGINE") != nullptr) continue;
    for (const detail::Candidate& candidate : candidates) {
      if (candidate.compiles) policy.exclude.push_back(engine_of(candidate.name));
    }
  }
}

}  // namespace testing
