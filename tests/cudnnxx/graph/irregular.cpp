// Graphs near the edge of what cuDNN's engines compute, against their models.

#include <cmath>

#include "planner/planner.hpp"
#include "plans.hpp"
#include "random_graph.hpp"

namespace testing {
namespace {

namespace detail = cx::detail;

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
    check_each_engine(model);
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
    INFO(terms << " terms");
    check_on_gpu(graph.model, plan);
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
    check_on_gpu(model, plan);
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
    check_on_gpu(model, plan);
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

TEST_CASE("a norm's gradient has an engine only if its rows have no gaps", "[planning]") {
  const std::int64_t row = GENERATE(32, 33, 40);
  RandomGraph graph{0, 0};
  const auto input = [&](const Shape& dims) { return graph.input(dims, CUDNN_DATA_FLOAT, 0.5); };
  const Modelled x = input({3, 32}), dy = input({3, 32}), scale = input({1, 32});
  const Modelled mean = input({3, 1}), inv_std = input({3, 1});
  const Layout dx{CUDNN_DATA_FLOAT, x.dims(), Shape{row, 1}, cx::Alignment{}};
  graph.model.output(model::normalize_backward(builder::Norm::layer, {x, dy, scale, &mean, inv_std})[0], dx.type(),
                     &dx);
  CHECK(has_compiled_engine(graph.model.graph.program()) == (row == 32));
}

TEST_CASE("a row norm with a residual or a gate gives its model's values", "[gpu][on_gpu]") {
  NEEDS_GPU();
  for (const unsigned seed : seeds(0, 8)) {
    const Model model = norm_in_company(seed);
    const detail::SharedPlan plan = plan_graph(gpu().handle, model.graph, {});
    INFO(model.graph.to_string());
    check_on_gpu(model, plan, seed % 2 == 0);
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
  check_on_gpu(graph.model, plan);
  CHECK(known_share(graph.model) > 0.5);
  const bool has_engine = kind != groups || cx::loaded_cudnn_version() >= cx::Version{9, 18};
  // The engine that calls cuBLAS has no notes, so those of a matrix product tell nothing.
  if (kind != matrices && detail::Target::of(gpu().handle).architecture == 90) {
    CHECK(plan->numerics.tensor_cores == has_engine);
  }
}

/// Channels last, with an output as large as its input. One that is causal has all its padding at the start.
Modelled same_size_layer(RandomGraph& graph, const Modelled& x, std::int64_t channels, bool is_causal = false,
                         cx::Direction direction = cx::Direction::forward) {
  detail::Convolution c{CUDNN_DATA_FLOAT, 2, {1, 1}, {1, 1}, {1, 1}, {1, 1}, 1, cx::ConvolutionMode::cross_correlation};
  if (is_causal) c.padding[1] = 2, c.padding_end[1] = 0;
  const Modelled w = graph.input({channels, x.dims()[1], 3, 3}, x.type(), -0.25, 0.25);
  return direction == cx::Direction::forward ? graph.model.convolve(direction, c, x, w, x.edge.layout())
                                             : graph.model.convolve(direction, c, w, x, x.edge.layout());
}

TEST_CASE("a convolution and a residual that are scaled by numbers give their model's values", "[gpu][on_gpu]") {
  NEEDS_GPU();
  using enum cg::Binary;
  RandomGraph graph{0, 0};
  graph.order = cx::Order::channels_last;
  const bool is_constant = GENERATE(false, true);
  const auto halved = [&](const Modelled& x) {
    return model::pointwise(multiply, x, graph.model.number(0.5, 4, is_constant));
  };
  const Shape dims{2, 16, 5, 6};
  const Modelled product = halved(same_size_layer(graph, graph.input(dims, CUDNN_DATA_HALF), 16));
  const Modelled sum = model::pointwise(add, product, halved(graph.input(dims, CUDNN_DATA_HALF)));
  const Modelled biased = model::pointwise(add, sum, graph.input({1, 16, 1, 1}, CUDNN_DATA_HALF));
  graph.output(model::activate(activations()[1], biased), CUDNN_DATA_HALF);
  check_each_engine(graph.model);
}

TEST_CASE("a layer with an operand that is aligned to 4 or 8 bytes gives its model's values", "[gpu][on_gpu]") {
  NEEDS_GPU();
  enum Operand { x, residual, bias, y };
  const auto [odd, type, bytes] = GENERATE(Catch::Generators::table<Operand, cudnnDataType_t, std::size_t>(
      {{x, CUDNN_DATA_FLOAT, 8}, {bias, CUDNN_DATA_HALF, 4}, {bias, CUDNN_DATA_HALF, 8}, {y, CUDNN_DATA_FLOAT, 4}}));
  RandomGraph graph{0, 0};
  graph.order = cx::Order::channels_last;
  const auto layout = [&, odd = odd, bytes = bytes](Operand which, cudnnDataType_t element, const Shape& dims) {
    return Layout{element, graph.order, dims, which == odd ? cx::Alignment{bytes} : cx::Alignment{}};
  };
  const auto input = [&](Operand which, cudnnDataType_t element, const Shape& dims) {
    return graph.model.input(layout(which, element, dims), random(dims, element, -1, 1));
  };
  const Shape dims{2, 24, 5, 6};
  Modelled value = same_size_layer(graph, input(x, CUDNN_DATA_HALF, dims), 24);
  value = model::pointwise(cg::Binary::add, value, input(residual, type, dims));
  const Layout result = layout(y, type, dims);
  graph.model.output(model::pointwise(cg::Binary::add, value, input(bias, type, {1, 24, 1, 1})), type, &result);
  INFO(graph.model.graph.to_string());
  check_on_gpu(graph.model, plan_graph(gpu().handle, graph.model.graph, {}));
}

TEST_CASE("a filter of one tap, a bias and a ReLU keep a NaN on each engine", "[gpu][on_gpu]") {
  NEEDS_GPU();
  const auto [type, channels] =
      GENERATE(std::pair{CUDNN_DATA_HALF, 5}, std::pair{CUDNN_DATA_HALF, 32}, std::pair{CUDNN_DATA_FLOAT, 32});
  Model model;
  model.allow_tf32 = true;
  const auto input = [&, element = type](const Shape& dims, bool has_nan) {
    HostTensor values = random(dims, element, -1, 1);
    if (has_nan) values[3] = NAN;
    return model.input(Layout{element, cx::Order::channels_last, dims, cx::Alignment{}}, values);
  };
  const detail::Convolution plain{CUDNN_DATA_FLOAT, 2,      {}, {},
                                  {1, 1},           {1, 1}, 1,  cx::ConvolutionMode::cross_correlation};
  const Modelled x = input({2, channels, 7, 7}, true);
  const Modelled y =
      model.convolve(cx::Direction::forward, plain, x, input({channels, channels, 1, 1}, false), x.edge.layout());
  model.output(
      model::activate(activations()[1], model::pointwise(cg::Binary::add, y, input({1, channels, 1, 1}, false))), type);
  check_each_engine(model);
}

/// A filter of one tap, a bias and a ReLU on one image, channels last. Outside the filter, each dimension of
/// 1 has this stride, if any.
Model layer_with_unit_strides(std::optional<std::int64_t> stride) {
  Model model;
  const auto layout = [&](const Shape& dims) {
    const Layout packed{CUDNN_DATA_HALF, cx::Order::channels_last, dims, cx::Alignment{}};
    Shape strides(packed.strides().begin(), packed.strides().end());
    for (std::size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis] == 1) strides[axis] = stride.value_or(strides[axis]);
    }
    return Layout{CUDNN_DATA_HALF, dims, strides, cx::Alignment{}};
  };
  const auto input = [&](const Shape& dims) { return model.input(layout(dims), random(dims, CUDNN_DATA_HALF, -1, 1)); };
  const detail::Convolution plain{CUDNN_DATA_FLOAT, 2,      {}, {},
                                  {1, 1},           {1, 1}, 1,  cx::ConvolutionMode::cross_correlation};
  const Layout images = layout({1, 32, 7, 9});
  const Modelled x = input({1, 32, 7, 9});
  const Shape taps{32, 32, 1, 1};
  const Modelled w = model.input(Layout{CUDNN_DATA_HALF, cx::Order::channels_last, taps, cx::Alignment{}},
                                 random(taps, CUDNN_DATA_HALF, -1, 1));
  const Modelled y = model.convolve(cx::Direction::forward, plain, x, w, images);
  model.output(model::activate(activations()[1], model::pointwise(cg::Binary::add, y, input({1, 32, 1, 1}))),
               CUDNN_DATA_HALF, &images);
  return model;
}

TEST_CASE("the strides of dimensions of 1 change no engine, and no proof", "[planning]") {
  const auto engines = [](const Model& model) {
    std::vector<std::string> proven;
    for (const auto& engine : problem_of(model.graph.program()).candidates(recorded_h100(), cx::Search::heuristics)) {
      if (!engine.fault && !engine.is_unproven) proven.push_back(engine.name);
    }
    return proven;
  };
  const std::vector plain = engines(layer_with_unit_strides({}));
  REQUIRE_FALSE(plain.empty());
  CHECK(engines(layer_with_unit_strides(GENERATE(1, 3, 1000))) == plain);
}

TEST_CASE("the strides of dimensions of 1 change no value", "[gpu][on_gpu]") {
  NEEDS_GPU();
  check_each_engine(layer_with_unit_strides(GENERATE(1, 3, 1000)));
}

/// A convolution in `type` of `function(x, operand)`, where the operand has a byte for each channel.
Model layer_after(cg::Binary function, cudnnDataType_t type) {
  RandomGraph graph{0, 0};
  graph.order = cx::Order::channels_last;
  const cudnnDataType_t sums = type == CUDNN_DATA_INT8 ? CUDNN_DATA_INT32 : CUDNN_DATA_FLOAT;
  const detail::Convolution c{sums, 2, {1, 2}, {1, 2}, {2, 2}, {2, 1}, 1, cx::ConvolutionMode::cross_correlation};
  Modelled x = graph.input({1, 16, 6, 2}, CUDNN_DATA_HALF, -8, 8);
  x = model::cast(type, model::pointwise(function, x, graph.input({1, 16, 1, 1}, CUDNN_DATA_UINT8, 1, 6)));
  const Modelled w = graph.input({24, 16, 2, 3}, type);
  const Modelled y =
      graph.output(graph.model.convolve(cx::Direction::forward, c, x, w, x.edge.layout()), CUDNN_DATA_HALF);
  graph.output(model::pointwise(cg::Unary::abs, model::activate(activations()[1], y)), CUDNN_DATA_HALF);
  return std::move(graph.model);
}

TEST_CASE("an int8 convolution is fused with a prologue only if that is quick to compile", "[planning]") {
  using enum cg::Binary;
  const cg::Binary function = GENERATE(add, divide, max, mod, atan2);
  const cudnnDataType_t type = GENERATE(CUDNN_DATA_HALF, CUDNN_DATA_INT8);
  const Model model = layer_after(function, type);
  INFO(model.graph.to_string());
  const bool is_slow = type == CUDNN_DATA_INT8 && (function == mod || function == atan2);
  CHECK(has_compiled_engine(model.graph.program()) == !is_slow);
}

TEST_CASE("a convolution of a function of bytes gives its model's values", "[gpu][on_gpu]") {
  NEEDS_GPU();
  const cg::Binary function = GENERATE(cg::Binary::add, cg::Binary::mod, cg::Binary::atan2);
  check_each_engine(layer_after(function, GENERATE(CUDNN_DATA_HALF, CUDNN_DATA_INT8)));
}

/// A function of x in pieces. Each piece has two operations that read only x.
Model piecewise(int pieces) {
  RandomGraph graph{0, 0};
  graph.order = cx::Order::channels_last;
  const Modelled x = graph.input({2, 16, 6, 8}, CUDNN_DATA_FLOAT, 0, 1);
  Modelled y = x;
  for (int i = pieces; i > 0; --i) {
    const Modelled end = graph.model.number(i / (pieces + 1.0), 4, true);
    y = model::select(model::compare(cg::Comparison::less, x, end), model::pointwise(cg::Binary::add, x, end), y);
  }
  graph.output(y, CUDNN_DATA_FLOAT);
  return std::move(graph.model);
}

TEST_CASE("cuDNN is not asked to plan a graph that starts in many places", "[planning]") {
  CHECK(has_compiled_engine(piecewise(5).graph.program()));
  REQUIRE_FALSE(has_compiled_engine(piecewise(6).graph.program()));
  CHECK_FALSE(has_compiled_engine(piecewise(100).graph.program()));
}

TEST_CASE("a function in many pieces gives its model's values", "[gpu][on_gpu]") {
  NEEDS_GPU();
  check_each_engine(piecewise(GENERATE(5, 100)));
}

enum class Company { causal, few_channels, masked, widened, quantised, summed, misaligned };

/// Products in company that is unusual, but that the engines bear.
Model product_in(Company company) {
  using enum Company;
  RandomGraph graph{0, 0};
  graph.type = CUDNN_DATA_HALF;
  const bool has_images = company == causal || company == few_channels || company == summed;
  graph.order = has_images ? cx::Order::channels_last : cx::Order::channels_first;
  const Shape dims = has_images ? Shape{2, 16, 5, 6} : Shape{2, 24, 32};
  Modelled x = graph.input(dims, company == widened ? CUDNN_DATA_UINT8 : graph.type, 0, 8);
  if (company == masked) x = model::pointwise(cg::Binary::max, x, graph.input(dims, graph.type, 0, 8));
  if (company == few_channels || company == widened || company == quantised)
    x = model::pointwise(cg::Binary::multiply, x, graph.model.number(0.5, dims.size(), true));
  x = model::cast(company == quantised ? CUDNN_DATA_INT8 : graph.type, x);
  if (company == summed) {
    const Modelled dx = same_size_layer(graph, x, 16, false, cx::Direction::backward_data);
    graph.output(model::reduce(cg::Reduction::sum, dx, {0, 2, 3}), CUDNN_DATA_FLOAT);
    return std::move(graph.model);
  }
  x = has_images ? same_size_layer(graph, x, company == few_channels ? 2 : 16, company == causal) : graph.matmul(x);
  const Layout result{CUDNN_DATA_FLOAT, graph.order, x.dims(),
                      company == misaligned ? cx::Alignment{4} : cx::Alignment{}};
  graph.model.output(model::activate(activations()[10], x), CUDNN_DATA_FLOAT, &result);
  return std::move(graph.model);
}

TEST_CASE("products in unusual company have a fused engine", "[planning]") {
  const Model model = product_in(static_cast<Company>(GENERATE(range(0, 7))));
  INFO(model.graph.to_string());
  CHECK(has_compiled_engine(model.graph.program()));
}

TEST_CASE("products in unusual company give their models' values", "[gpu][on_gpu]") {
  NEEDS_GPU();
  const Model model = product_in(static_cast<Company>(GENERATE(range(0, 7))));
  INFO(model.graph.to_string());
  check_on_gpu(model, plan_graph(gpu().handle, model.graph, {}));
}

TEST_CASE("graphs that an engine gets wrong give their models' values", "[gpu][on_gpu]") {
  NEEDS_GPU();
  // A maximum in a prologue, twice; a filter's gradient that is compared; one of one tap whose rows have odd gaps.
  const RandomGraph graph = random_graph(GENERATE(8103780U, 1800104270U, 10001040U, 11000000U));
  INFO(graph.model.graph.to_string());
  check_on_gpu(graph.model, plan_graph(gpu().handle, graph.model.graph, {.allow_tf32 = graph.model.allow_tf32}));
}

}  // namespace
}  // namespace testing
