// Random graphs against their models.

#include <bit>
#include <cmath>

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

/// Whether a recorded card would try one of cuDNN's engines that compile. A plan cannot tell, as without a GPU none
/// loads.
bool has_compiled_engine(const builder::Program& program) {
  return std::ranges::any_of(problem_of(program).candidates(recorded_h100(), cx::Search::heuristics),
                             [](const detail::Candidate& engine) {
                               return engine.name.starts_with("eng") && engine.compiles && !engine.fault;
                             });
}

TEST_CASE("random graphs give their models' values on the GPU", "[gpu][on_gpu]") {
  NEEDS_GPU();
  double known = 0;
  int fused = 0, count = 0;
  for (const unsigned seed : seeds(first_focused_seed - 40, 80)) {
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

/// A convolution, a bias or a scale, and a ReLU. One operand is misaligned, or has gaps that are.
Model odd_layer(unsigned seed) {
  RandomGraph graph{seed, 0};
  enum Operand { x, w, residual, channels, y };
  const std::int64_t odd = graph.between(x, y);
  const auto layout = [&](Operand which, const Shape& dims) {
    const Layout packed{graph.type, graph.order, dims, cx::Alignment{}};
    if (which != odd) return packed;
    if (which == w || which == channels || graph.chance(0.4)) {
      return Layout{graph.type, graph.order, dims, cx::Alignment{detail::size_of(graph.type)}};
    }
    Shape strides(packed.strides().begin(), packed.strides().end());
    const std::int64_t row = strides[2] + graph.between(0, 1);
    for (std::int64_t& stride : strides)
      stride = stride < packed.strides()[2] ? stride : stride / packed.strides()[2] * row;
    strides[0] += graph.between(1, 3);
    return Layout{graph.type, dims, strides, cx::Alignment{}};
  };
  const auto input = [&](Operand which, const Shape& dims) {
    return graph.model.input(layout(which, dims), random(dims, graph.type, -0.5, 0.5));
  };
  const std::int64_t width = graph.one_of({3, 8, 32, 64});
  const Shape dims{3, width, 9, 8};
  const detail::Convolution same{CUDNN_DATA_FLOAT, 2,      {1, 1}, {1, 1},
                                 {1, 1},           {1, 1}, 1,      cx::ConvolutionMode::cross_correlation};
  const Modelled image = input(x, dims);
  Modelled value =
      graph.model.convolve(cx::Direction::forward, same, image, input(w, {width, width, 3, 3}), image.edge.layout());
  if (odd == residual || graph.chance(0.3)) value = model::pointwise(cg::Binary::add, value, input(residual, dims));
  const cg::Binary function = graph.chance(0.7) ? cg::Binary::add : cg::Binary::multiply;
  value = model::pointwise(function, value, input(channels, {1, width, 1, 1}));
  const Layout result = layout(y, dims);
  graph.model.output(model::activate(activations()[1], value), graph.type, &result);
  return std::move(graph.model);
}

TEST_CASE("a layer with an odd operand gives its model's values on each engine", "[gpu][on_gpu][odd]") {
  NEEDS_GPU();
  for (const unsigned seed : seeds(0, 6)) {
    const Model model = odd_layer(seed);
    INFO("seed " << seed << ": " << model.graph.to_string());
    for (cx::Policy policy{.allow_tf32 = model.allow_tf32};;) {
      const detail::SharedPlan plan = plan_graph(gpu().handle, model.graph, policy);
      INFO(plan->engine);
      Image image{model, plan->slots, plan->workspace_size, false};
      image.run_on_gpu(plan);
      CHECK_THAT(image.fault(), Catch::Matchers::Equals(""));
      if (plan->engine == "steps") break;
      policy.exclude.push_back(plan->engine.substr(0, plan->engine.find(':')));
    }
  }
}

TEST_CASE("a product with odd rows keeps its partial sums in float", "[gpu][on_gpu]") {
  NEEDS_GPU();
  for (const std::int64_t terms : {12, 36, 4099}) {
    RandomGraph graph{0, 0};
    const auto matrix = [&](const Shape& dims) {
      return graph.model.input(Layout{CUDNN_DATA_BFLOAT16, cx::Order::channels_first, dims, cx::Alignment{}},
                               random(dims, CUDNN_DATA_BFLOAT16, -1, 1));
    };
    const Modelled a = matrix({1, 16, terms});
    graph.model.output(graph.model.matmul(a, matrix({1, terms, 64})), CUDNN_DATA_BFLOAT16, nullptr);
    const detail::SharedPlan plan = plan_graph(gpu().handle, graph.model.graph, {});
    INFO(terms << " terms by " << plan->engine);
    Image image{graph.model, plan->slots, plan->workspace_size, false};
    image.run_on_gpu(plan);
    CHECK_THAT(image.fault(), Catch::Matchers::Equals(""));
  }
}

TEST_CASE("maxima and max pooling keep a NaN wherever it lies", "[gpu][on_gpu]") {
  NEEDS_GPU();
  const Shape dims{2, 32, 4, 4};
  HostTensor values = random(dims, CUDNN_DATA_HALF, -1, 1);
  for (std::size_t place = 0; place < 16; ++place) values[17 * place] = NAN;
  for (const bool pools : {true, false}) {
    Model model;
    const Modelled x = model.input(Layout{CUDNN_DATA_HALF, cx::Order::channels_last, dims, cx::Alignment{}}, values);
    model.output(pools ? model::max_pool({{2, 2}, {2, 2}, {0, 0}, {0, 0}}, x)[0]
                       : model::reduce(cg::Reduction::max, x, {0, 2, 3}),
                 CUDNN_DATA_FLOAT);
    const detail::SharedPlan plan = plan_graph(gpu().handle, model.graph, {});
    Image image{model, plan->slots, plan->workspace_size, false};
    image.run_on_gpu(plan);
    CHECK_THAT(image.fault(), Catch::Matchers::Equals(""));
  }
}

TEST_CASE("average pooling counts padding that differs between the ends", "[gpu][on_gpu]") {
  NEEDS_GPU();
  const cx::Order order = GENERATE(cx::Order::channels_first, cx::Order::channels_last);
  const Window window{{3, 3}, {2, 2}, {0, 1}, {2, 0}};
  const Layout images{CUDNN_DATA_FLOAT, order, Shape{2, 8, 7, 6}, cx::Alignment{}};
  for (const bool is_backward : {false, true}) {
    Model model;
    const Shape dims = is_backward ? Shape{2, 8, 4, 3} : Shape{2, 8, 7, 6};
    const Modelled x =
        model.input(Layout{CUDNN_DATA_FLOAT, order, dims, cx::Alignment{}}, random(dims, CUDNN_DATA_FLOAT, 1, 2));
    model.output(is_backward ? model::average_pool_backward(cg::Average::include_padding, window, x, images)
                             : model::average_pool(cg::Average::include_padding, window, x),
                 CUDNN_DATA_FLOAT);
    const detail::SharedPlan plan = plan_graph(gpu().handle, model.graph, {});
    INFO(plan->engine);
    Image image{model, plan->slots, plan->workspace_size, false};
    image.run_on_gpu(plan);
    CHECK_THAT(image.fault(), Catch::Matchers::Equals(""));
  }
}

/// A layer or RMS norm, with a residual before it, or with a residual, a gate or a further scale after it.
Model norm_in_company(unsigned seed) {
  RandomGraph graph{seed, 0};
  graph.order = cx::Order::channels_first;
  const Shape rows{graph.between(1, 3), graph.between(2, 9), 128 * graph.between(1, 6)}, columns{1, 1, rows[2]};
  Modelled x = graph.input(rows, graph.type);
  if (seed % 4 == 0) x = model::pointwise(cg::Binary::add, x, graph.input(rows, graph.type));
  const Modelled scale = graph.input(columns, graph.type), bias = graph.input(columns, graph.type);
  x = graph.model.normalize(seed / 4 % 2 == 0 ? builder::Norm::layer : builder::Norm::rms, x, scale, &bias, nullptr)[0];
  if (seed % 4 > 0) {
    const Modelled other = graph.input(seed % 4 == 3 ? columns : rows, graph.type);
    x = model::pointwise(seed % 4 == 1 ? cg::Binary::add : cg::Binary::multiply, x, other);
  }
  graph.output(x, graph.type);
  return std::move(graph.model);
}

TEST_CASE("a row norm is fused with a residual or a gate", "[planning]") {
  for (unsigned seed = 0; seed < 8; ++seed) {
    const builder::Program program = norm_in_company(seed).graph.program();
    INFO(program.to_string());
    CHECK(has_compiled_engine(program));
  }
}

TEST_CASE("a row norm with a residual or a gate gives its model's values", "[gpu][on_gpu]") {
  NEEDS_GPU();
  for (const unsigned seed : seeds(0, 8)) {
    const Model model = norm_in_company(seed);
    const detail::SharedPlan plan = plan_graph(gpu().handle, model.graph, {});
    INFO(model.graph.to_string() << " by " << plan->engine);
    Image image{model, plan->slots, plan->workspace_size, seed % 2 == 0};
    image.run_on_gpu(plan);
    CHECK_THAT(image.fault(), Catch::Matchers::Equals(""));
  }
}

TEST_CASE("FP8 and grouped products give their models' values on the GPU", "[gpu][on_gpu]") {
  NEEDS_GPU();
  enum Kind { matrices, images, groups };
  const unsigned seed = GENERATE(0U, 1U);
  const Kind kind = GENERATE(matrices, images, groups);
  RandomGraph graph{seed, 0};
  graph.order = kind == images ? cx::Order::channels_last : cx::Order::channels_first;
  graph.type = kind == groups ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FP8_E4M3;
  const Modelled x = graph.input(kind == images ? Shape{2, 32, 9, 7} : Shape{1, 70, 128}, graph.type);
  const Shape one(x.dims().size(), 1);
  const auto scaled = [&](const Modelled& value) {
    return model::pointwise(cg::Binary::multiply, value, graph.input(one, CUDNN_DATA_FLOAT, 0.5));
  };
  if (kind == groups) {
    const Modelled product = graph.grouped_matmul(x);
    graph.output(seed == 0 ? product : scaled(product), graph.type);
  } else {
    const Modelled product = scaled(kind == images ? graph.convolution(x, cx::Direction::forward) : graph.matmul(x));
    graph.output(scaled(product), seed == 0 ? CUDNN_DATA_BFLOAT16 : graph.type);
    if (seed == 1)
      graph.output(model::reduce(cg::Reduction::abs_max, product, builder::axes_by_stride(x.edge.layout())),
                   CUDNN_DATA_FLOAT);
  }
  INFO(graph.model.graph.to_string());
  const detail::SharedPlan plan = plan_graph(gpu().handle, graph.model.graph, {});
  Image image{graph.model, plan->slots, plan->workspace_size, false};
  image.run_on_gpu(plan);
  INFO(plan->engine);
  CHECK_THAT(image.fault(), Catch::Matchers::Equals(""));
  CHECK(known_share(graph.model) > 0.5);
  const bool has_engine = kind != groups || cx::loaded_cudnn_version() >= cx::Version{9, 18};
  // The engine that calls cuBLAS has no notes, so those of a matrix product tell nothing.
  if (kind != matrices && detail::Target::of(gpu().handle).architecture == 90) {
    CHECK(plan->numerics.tensor_cores == has_engine);
  }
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
       {1003090U,    1008772U, 1085573U,    1097099U,    1014703U,    1000037U,    1012138U,    1091574U,
        1000373U,    1011740U, 1014161U,    1083168U,    1050116U,    1011875U,    1044078U,    1037092U,
        1019699U,    1086022U, 1048567U,    1025636U,    1058089U,    1010591U,    1058797U,    2002178U,
        1100033432U, 2003765U, 1100024892U, 2051750U,    3012377U,    1200030089U, 1200022809U, 1200035039U,
        3007097U,    3013751U, 4027652U,    1300003036U, 1100010245U, 1300029997U, 1300006477U, 1300006457U}) {
    const builder::Program program = random_graph(seed).model.graph.program();
    INFO("seed " << seed << ": " << program.to_string());
    CHECK_FALSE(has_compiled_engine(program));
    CHECK(make_plan(recorded_h100(), problem_of(program), cx::Policy{})->engine == "steps");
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
