// Random graphs against their models.

#include "generator/steps.hpp"
#include "graph/steps.hpp"
#include "image.hpp"
#include "on_host.hpp"
#include "planner/planner.hpp"
#include "profile.hpp"
#include "random_graph.hpp"
#include "support/note.hpp"
#include "support/test.hpp"

namespace testing {
namespace {

namespace detail = cx::detail;

cx::Policy policy_for(const Model& model, unsigned seed) {
  return {.deterministic = seed % 7 == 0, .allow_tf32 = model.allow_tf32};
}

TEST_CASE("random graphs give their models' values on the GPU", "[gpu][on_gpu]") {
  NEEDS_GPU();
  double known = 0;
  int fused = 0, count = 0;
  for (const unsigned seed : seeds(0, 60)) {
    const RandomGraph graph = random_graph(seed);
    INFO("seed " << seed << ": " << graph.model.graph.to_string());
    const detail::SharedPlan plan = plan_graph(gpu().handle, graph.model.graph, policy_for(graph.model, seed));
    Image image{graph.model, plan->slots, plan->workspace_size, seed % 2 == 0};
    image.run_on_gpu(plan);
    INFO(plan->engine);
    CHECK_THAT(image.fault(), Catch::Matchers::Equals(""));
    known += known_share(graph.model);
    fused += plan->engine.starts_with("eng") ? 1 : 0;
    ++count;
  }
  note(fmt::format("{} graphs, {} of them on cuDNN's engines; {:.0f}% of the values were known well", count, fused,
                   100 * known / count));
  CHECK(known > 0.5 * count);
}

TEST_CASE("random graphs are planned for a recorded GPU", "[planning]") {
  for (const unsigned seed : seeds(100, 24)) {
    const RandomGraph graph = random_graph(seed);
    INFO("seed " << seed << ": " << graph.model.graph.to_string());
    const cx::Policy policy = policy_for(graph.model, seed);
    const detail::Problem problem = problem_of(graph.model.graph.program(), policy);
    CHECK(make_plan(recorded_h100(), problem, policy)->slots.size() == problem.slots.size());
  }
}

struct OnHost {
  std::vector<RandomGraph> graphs;
  std::vector<detail::generator::Schedule> schedules;

  void add(RandomGraph graph) {
    const builder::Program& program = graphs.emplace_back(std::move(graph)).model.graph.program();
    schedules.push_back(schedule(outputs_of(program), program.slots.size(), detail::generator::Purpose::run));
  }

  [[nodiscard]] Image run(const HostKernels& kernels, std::size_t i, bool in_place) const {
    const std::vector slots = problem_of(graphs[i].model.graph.program()).slots;
    Image image{graphs[i].model, slots, schedules[i].temporary_bytes, in_place};
    image.run_on_host([&](detail::Pointers operands, void* workspace) { kernels.run(i, slots, operands, workspace); });
    return image;
  }
};

TEST_CASE_METHOD(OnHost, "random graphs' own kernels give their models' values on the host", "[on_host]") {
  const auto chosen = seeds(200, 120);
  for (const unsigned seed : chosen) add(random_graph(seed));
  const HostKernels kernels{schedules};
  double known = 0;
  for (std::size_t i = 0; i < graphs.size(); ++i) {
    INFO("seed " << chosen[i] << ": " << graphs[i].model.graph.to_string());
    CHECK_THAT(run(kernels, i, i % 2 == 0).fault(), Catch::Matchers::Equals(""));
    known += known_share(graphs[i].model);
  }
  CHECK(known > 0.7 * static_cast<double>(graphs.size()));
}

TEST_CASE("the kernels that check random graphs compile", "[planning]") {
  for (const unsigned seed : seeds(100, 12)) {
    const RandomGraph graph = random_graph(seed);
    const builder::Program& program = graph.model.graph.program();
    const auto check = schedule(outputs_of(program), program.slots.size(), detail::generator::Purpose::check);
    CHECK(detail::generator::Steps::compile(check, recorded_h100()).starts_with("\177ELF"));
  }
}

TEST_CASE_METHOD(OnHost, "the random test finds faults that are planted in a kernel", "[on_host]") {
  RandomGraph graph{1, 0};
  const Modelled x = graph.input({2, 8, 3, 3}, CUDNN_DATA_FLOAT, 0.5);
  graph.output(model::pointwise(cg::Binary::add, x, graph.input({2, 8, 1, 1}, CUDNN_DATA_FLOAT, 0.5)),
               CUDNN_DATA_FLOAT);
  add(std::move(graph));
  const auto [right, planted, message] = GENERATE(Catch::Generators::table<std::string, std::string, std::string>({
      {"a + b", "a + b", ""},
      {"a + b", "(a + b) * 1.0001F", "should be"},
      {"pointer)[0 + (i0) * 8 + ", "pointer)[0 + ", "should be"},  // one sample's bias for all
      {">= 144) return", ">= 143) return", "is -nan"},
      {"put(", "array<float, 16>(m.cells[2].pointer)[144] = 1; put(", "outside every output"},
  }));
  std::string& source = schedules[0].source;
  source.replace(source.rfind(right), right.size(), planted);
  const std::string fault = run(HostKernels{schedules}, 0, false).fault();
  CHECK(fault.empty() == message.empty());
  CHECK_THAT(fault, ContainsSubstring(message));
}

}  // namespace
}  // namespace testing
