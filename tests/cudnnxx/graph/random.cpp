// Random graphs against their models.

#include <bit>
#include <cmath>

#include "generator/steps.hpp"
#include "graph/steps.hpp"
#include "image.hpp"
#include "on_host.hpp"
#include "planner/planner.hpp"
#include "plans.hpp"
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
  for (const unsigned seed : seeds(first_focused_seed - 40, 80)) {
    const RandomGraph graph = random_graph(seed);
    INFO("seed " << seed << ": " << graph.model.graph.to_string());
    const detail::SharedPlan plan = plan_graph(gpu().handle, graph.model.graph, policy_for(graph.model, seed));
    check_on_gpu(graph.model, plan, seed % 2 == 0);
    known += known_share(graph.model);
    fused += plan->engine.starts_with("eng") ? 1 : 0;
    ++count;
  }
  note(fmt::format("{} graphs, {} of them on cuDNN's engines; {:.0f}% of the values were known well", count, fused,
                   100 * known / count));
  CHECK(known > 0.5 * count);
}

TEST_CASE("random graphs are planned for a recorded GPU", "[planning]") {
  for (const unsigned seed : seeds(first_focused_seed - 24, 48)) {
    const RandomGraph graph = random_graph(seed);
    INFO("seed " << seed << ": " << graph.model.graph.to_string());
    const cx::Policy policy = policy_for(graph.model, seed);
    const detail::Problem problem = problem_of(graph.model.graph.program(), policy);
    CHECK(make_plan(recorded_h100(), problem, policy)->slots.size() == problem.slots.size());
  }
}

TEST_CASE("graphs on which cuDNN's engines crash, hang, fault or pass the check wrongly are not given to them",
          "[planning]") {
  for (const unsigned seed :
       {1003090U,    1008772U,    1085573U,    1097099U,    1014703U,    1000037U,    1012138U,    1091574U,
        1000373U,    1011740U,    1014161U,    1083168U,    1050116U,    1011875U,    1044078U,    1037092U,
        1019699U,    1086022U,    1048567U,    1025636U,    1058089U,    1010591U,    1058797U,    2002178U,
        1100033432U, 2003765U,    1100024892U, 2051750U,    3012377U,    1200030089U, 1200022809U, 1200035039U,
        3007097U,    3013751U,    4027652U,    1300003036U, 1100010245U, 1300029997U, 1300006477U, 1300006457U,
        8005297U,    1800016326U, 1800018866U, 8023736U,    8030935U,    9001495U}) {
    const builder::Program program = random_graph(seed).model.graph.program();
    INFO("seed " << seed << ": " << program.to_string());
    CHECK_FALSE(has_compiled_engine(program));
    CHECK(make_plan(recorded_h100(), problem_of(program), cx::Policy{})->engine == "steps");
  }
}

TEST_CASE("a filter's gradient of one tap whose rows have odd gaps is fused only through a copy", "[planning]") {
  const builder::Program program = random_graph(11000000).model.graph.program();
  for (const detail::Candidate& engine : problem_of(program).candidates(recorded_h100(), cx::Search::timed)) {
    INFO(engine.name);
    CHECK((engine.fault || engine.name.ends_with(":staged") || engine.name.starts_with("steps")));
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
  auto chosen = seeds(200, 120);
  // In these, a value's range has a pole or a branch cut inside it, or the right value at its very end.
  chosen.insert(chosen.end(), {9000279, 2300001939, 9000766, 2300000505});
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

TEST_CASE("the model's random numbers are Philox's") {
  Model model;
  const Layout one{CUDNN_DATA_INT64, cx::Order::channels_first, Shape{1}, cx::Alignment{}};
  const Modelled zero = model.input(one, HostTensor{{1}});
  // The first word of Random123's known answer for a key and a counter of zeros.
  CHECK(model::random(cg::Distribution::uniform, one, zero, zero).value[0] == 0x6627e8p-24);
}

TEST_CASE_METHOD(OnHost, "our kernels convert FP8 as CUDA does", "[on_host]") {
  // Every value of either type, every tie between two, and what overflows.
  HostTensor values{{1 << 16}};
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>(cx::half{std::bit_cast<__half_raw>(static_cast<std::uint16_t>(i))});
  RandomGraph graph{1, 0};
  const Modelled x = graph.model.input(graph.some_layout(values.dims, CUDNN_DATA_HALF), values);
  for (const cudnnDataType_t type : {CUDNN_DATA_FP8_E4M3, CUDNN_DATA_FP8_E5M2}) {
    graph.output(graph.output(x, type), CUDNN_DATA_FLOAT);
  }
  add(std::move(graph));
  CHECK_THAT(run(HostKernels{schedules}, 0, false).fault(), Catch::Matchers::Equals(""));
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
