// Types chosen at run time, planning that throws nothing, and a framework's allocator.

#include <algorithm>
#include <future>
#include <map>

#include <cudnnxx/convolution/plan.hpp>
#include <cudnnxx/untyped.hpp>

#include "planner/scratch.hpp"
#include "reference_batch_norm.hpp"
#include "reference_convolution.hpp"
#include "support/test.hpp"

namespace testing {
namespace {

namespace ut = cx::untyped;
namespace cg = cx::graph;
using cx::Direction;
using cx::Order;

ut::Layout images(const Shape& dims, cudnnDataType_t type = CUDNN_DATA_HALF) {
  return {type, Order::channels_last, dims};
}

/// The message of the `InvalidArgument` that `work` throws, which must point at this file.
std::string refusal(const std::function<void()>& work) {
  try {
    work();
  } catch (const cx::InvalidArgument& error) {
    CHECK_THAT(error.where().file_name(), ContainsSubstring("untyped.cpp"));
    return std::string{error.message()};
  }
  return "";
}
#define REFUSES(text, ...) CHECK_THAT(refusal([&] { static_cast<void>(__VA_ARGS__); }), ContainsSubstring(text))

/// Runs a plan on random operands, which it finds from the plan's own list.
struct Ran {
  explicit Ran(const ut::Plan& plan, std::string_view leave_out = "none") {
    std::vector<ut::Operand> operands;
    std::map<std::string, cx::Workspace> memory;
    for (const auto& [name, layout, role, is_optional] : plan.parameters()) {
      if (name.starts_with(leave_out)) continue;
      if (role == ut::Parameter::Role::number) {
        operands.emplace_back(name, 0.25);
      } else if (layout.size() == 0) {
        operands.emplace_back(name, layout.type(), static_cast<void*>(nullptr), 0);
      } else {
        const double least = name == "running.variance" ? 0.5 : -1;
        const HostTensor& values = before.emplace(name, random(layout.dims(), layout.type(), least)).first->second;
        const std::vector bytes = to_memory(values, cx::detail::layout_of(layout));
        cx::Workspace& buffer = memory.emplace(name, cx::Workspace::from_host(bytes, gpu().stream)).first->second;
        operands.emplace_back(name, layout.type(), buffer.data(), layout.size());
      }
    }
    std::ranges::reverse(operands);
    cx::Workspace workspace{plan.workspace_size(), gpu().stream};
    plan(gpu().handle, operands, workspace);
    for (const auto& [name, layout, role, is_optional] : plan.parameters()) {
      if (memory.contains(name))
        after.emplace(name, from_memory(memory.at(name).to_host().data(), cx::detail::layout_of(layout)));
    }
  }

  const HostTensor& operator[](const std::string& name) const { return before.at(name); }
  [[nodiscard]] double error(const std::string& name, const HostTensor& expected) const {
    return relative_error(after.at(name), expected);
  }

  std::map<std::string, HostTensor> before, after;
};

TEST_CASE("untyped layouts and convolutions keep the typed rules") {
  const ut::Layout x = images({2, 8, 5, 6}), w = images({4, 8, 3, 3});
  CHECK(x.to_string() == cx::TensorDescriptor<cx::half, cx::NHWC>{{2, 8, 5, 6}}.to_string());
  CHECK(ut::output_of({x, w, {.padding = {1, 0}, .stride = {2, 1}}}) == images({2, 4, 3, 4}));
  CHECK(ut::output_of({images({0, 8, 5, 6}), w}).dims() == Shape{0, 4, 3, 4});
  CHECK(ut::parameters_of({x}) == images({1, 8, 1, 1}, CUDNN_DATA_FLOAT));

  REFUSES("1 to 8 dimensions", images({}));
  REFUSES("1 to 8 dimensions", images(Shape(9, 1)));
  REFUSES("at least 1", images({2, 0, 3}));
  REFUSES("ranks 3 to 5", images({2, 3}));
  REFUSES("no element type", images({2, 3, 4}, CUDNN_DATA_INT8x4));
  REFUSES("a stride for each", ut::Layout{CUDNN_DATA_HALF, Shape{2, 3}, Shape{1}});
  REFUSES("one element type", ut::output_of({x, images({4, 8, 3, 3}, CUDNN_DATA_FLOAT)}));
  REFUSES("same format", ut::output_of({x, {CUDNN_DATA_HALF, Order::channels_first, w.dims()}}));
  REFUSES("same rank", ut::output_of({x, images({4, 8, 3})}));
  REFUSES("packed format", ut::output_of({x, {CUDNN_DATA_HALF, w.dims(), w.strides()}}));
  REFUSES("each spatial dimension", ut::output_of({x, w, {.stride = {1}}}));
  REFUSES("computes in float", ut::output_of({x, w, {.compute = CUDNN_DATA_DOUBLE}}));
  REFUSES("the output is", ut::output_of({x, w, {}, x}));
  REFUSES("only in a graph", ut::output_of({images(x.dims(), CUDNN_DATA_INT8), images(w.dims(), CUDNN_DATA_INT8)}));
  REFUSES("batch norm takes half", ut::parameters_of({images(x.dims(), CUDNN_DATA_INT8)}));
}

TEST_CASE("an untyped graph is the typed one") {
  struct Fields {
    cx::In<cx::half> x, w;
    cx::Out<float> y;
  };
  cg::Graph<Fields> typed;
  const auto a = typed.input<&Fields::x>(cx::TensorDescriptor<cx::half, cx::NHWC>{{2, 8, 7, 6}});
  const auto b = typed.input<&Fields::w>(cx::FilterDescriptor<cx::half, cx::NHWC>{{4, 8, 3, 3}});
  const auto c =
      max_pool({.size = {2, 2}, .ceil_mode = true}, 1 - convolve(cx::ConvolutionDescriptor<float>{}, a, b)).y;
  typed.output<&Fields::y>(permute(reshape<2>(slice(concat(c, c, 1), {1, 1, 8, 2}), {6, 8}), {1, 0}));

  ut::Graph graph;
  const ut::Value x = graph.input("x", images({2, 8, 7, 6})), w = graph.input("w", images({4, 8, 3, 3}));
  const ut::Value y = max_pool({.size = {2, 2}, .ceil_mode = true}, 1 - convolve({}, x, w))[0];
  graph.output("y", permute(reshape(slice(concat(y, y, 1), {1, 1, 8, 2}), {6, 8}), {1, 0}), CUDNN_DATA_FLOAT);
  CHECK(graph.to_string() == typed.to_string());

  const ut::Value mask = compare(cg::Comparison::less, x, 0), flat = reshape(x, {672});
  const ut::Value planar = graph.input("planar", {CUDNN_DATA_HALF, Order::channels_first, {2, 8, 7, 6}});
  REFUSES("no double", graph.input("wide", images({1, 1, 1}, CUDNN_DATA_DOUBLE)));
  REFUSES("identifier", graph.number("a:b"));
  REFUSES("already uses", graph.number("x"));
  REFUSES("no empty batch", graph.input("none", images({0, 1, 1})));
  REFUSES("given a number", ut::Value{1} + 2);
  REFUSES("given a number", graph.output("z", 1, CUDNN_DATA_FLOAT));
  REFUSES("must hold numbers", x + mask);
  REFUSES("must hold bool", select(x, x, 0));
  REFUSES("same rank", x * flat);
  REFUSES("same format", x * planar);
  REFUSES("same element type", matmul(x, y));
  REFUSES("2 or more", matmul(flat, flat));
  REFUSES("rank 3, 4 or 5", statistics(flat));
  REFUSES("each spatial dimension", max_pool({.size = {2}}, x));
  REFUSES("without a bias", normalize(ut::Norm::layer, x, {.scale = x}));
  REFUSES("must hold float", normalize(ut::Norm::batch, x, {.scale = x, .bias = x}));
  REFUSES("one element type", concat(x, y, 0));
  REFUSES("the second value must be", concat(x, w, 0));
  REFUSES("no axis 4", concat(x, x, 4));
  REFUSES("lie within", slice(x, {1, 4, 9}));
  REFUSES("has 672 elements", reshape(x, {5, 5}));
  REFUSES("given twice", permute(x, {0, 1, 1, 2}));
  REFUSES("the seed must be",
          random(cg::Distribution::normal, x.layout(), cast(CUDNN_DATA_INT64, x), cast(CUDNN_DATA_INT64, x)));
}

TEST_CASE("try_plan gives the reason and throws nothing") {
  const cx::HandleView none{nullptr};
  const auto wrong = cx::try_plan(
      [&] { return ut::plan_convolution(none, Direction::forward, {images({1, 2, 3}), images({1, 3, 3})}); });
  CHECK_FALSE(wrong);
  CHECK(wrong.status() == CUDNN_STATUS_BAD_PARAM);
  CHECK_THAT(std::string{wrong.reason()}, ContainsSubstring("has 2 channels"));
  CHECK_THROWS_AS(wrong.value(), cx::InvalidArgument);

  const auto foreign = cx::try_plan([]() -> cx::ForwardPlan<float> { throw std::range_error{"theirs"}; });
  CHECK((foreign.reason() == "theirs" && foreign.status() == CUDNN_STATUS_INTERNAL_ERROR));
  const auto right = cx::try_plan([] { return 7; });
  CHECK((right && right.value() == 7 && right.reason().empty() && right.status() == CUDNN_STATUS_SUCCESS));
}

TEST_CASE("untyped convolution matches its definition", "[gpu]") {
  NEEDS_GPU();
  const cudnnDataType_t type = GENERATE(CUDNN_DATA_HALF, CUDNN_DATA_BFLOAT16, CUDNN_DATA_FLOAT, CUDNN_DATA_DOUBLE);
  const Order order = GENERATE(Order::channels_first, Order::channels_last);
  const ut::Convolution given{{type, order, {2, 8, 7, 6}},
                              {type, order, {6, 4, 3, 2}},
                              {.padding = {1, 0}, .stride = {2, 1}, .dilation = {1, 2}, .groups = 2}};
  const cx::ConvolutionDescriptor<float> same{{.padding = {1, 0}, .stride = {2, 1}, .dilation = {1, 2}, .groups = 2}};
  for (const auto& [direction, x, w, y, written] : {std::tuple{Direction::forward, "x", "w", "y", "y"},
                                                    {Direction::backward_data, "dx", "w", "dy", "dx"},
                                                    {Direction::backward_filter, "x", "dw", "dy", "dw"}}) {
    const Ran ran{ut::plan_convolution(gpu().handle, direction, given, {}, {2, 0.5})};
    CHECK(ran.error(written, blended(convolve(direction, same, ran[x], ran[w], ran[y]), ran[written], 2, 0.5)) <=
          tolerance(type));
  }
}

TEST_CASE("untyped batch norm matches its definition", "[gpu]") {
  NEEDS_GPU();
  const cudnnDataType_t type = GENERATE(CUDNN_DATA_HALF, CUDNN_DATA_DOUBLE);
  const ut::BatchNorm norm{images({4, 8, 5, 3}, type)};
  const ut::Plan training = ut::plan_training(gpu().handle, norm);
  for (const auto& [left_out, factor] : {std::pair{"saved", 0.25}, {"averaging_factor", 0.1}}) {
    const Ran ran{training, left_out};
    const Moments batch = moments(ran["x"], {1, 8, 1, 1}, 1e-5);
    CHECK(ran.error("y", normalise(ran["x"], batch.mean, batch.variance, ran["scale"], ran["bias"], 1e-5)) <=
          tolerance(type));
    CHECK(ran.error("running.mean", blended(batch.mean, ran["running.mean"], factor, 1 - factor)) <= 1e-5);
  }
  const Ran used{plan_inference(gpu().handle, norm)};
  CHECK(used.error("y", normalise(used["x"], used["running.mean"], used["running.variance"], used["scale"],
                                  used["bias"], 1e-5)) <= tolerance(type));
  const Ran back{plan_backward(gpu().handle, norm), "saved"};
  const NormGradients expected = norm_gradients(back["x"], back["dy"], back["scale"], 1e-5);
  CHECK(back.error("dx", expected.dx) <= tolerance(type));
  CHECK(back.error("dscale", expected.dscale) <= tolerance(type));
  REFUSES("needs saved.mean too", Ran{training, "saved.mean"});
  REFUSES("running.mean was left out", Ran{plan_inference(gpu().handle, norm), "running"});

  const Ran fused{ut::plan_training(gpu().handle, {norm.data, {}, cx::BatchNormFusion::add_relu}), "running"};
  const Moments batch = moments(fused["x"], {1, 8, 1, 1}, 1e-5);
  HostTensor y =
      blended(normalise(fused["x"], batch.mean, batch.variance, fused["scale"], fused["bias"], 1e-5), fused["z"], 1, 1);
  for (double& value : y.values) value = std::max(value, 0.0);
  CHECK(fused.error("y", y) <= tolerance(type));
}

TEST_CASE("an empty batch gives gradients of 0 and changes nothing else", "[gpu]") {
  NEEDS_GPU();
  const ut::Convolution convolution{images({0, 8, 5, 5}), images({4, 8, 3, 3})};
  const Ran forward{ut::plan_convolution(gpu().handle, Direction::forward, convolution)};
  CHECK(forward.error("w", forward["w"]) == 0);
  for (const double beta : {0.0, 1.0, -2.0}) {
    const Ran ran{ut::plan_convolution(gpu().handle, Direction::backward_filter, convolution, {}, {3, beta})};
    CHECK(ran.error("dw", blended(HostTensor{{4, 8, 3, 3}}, ran["dw"], 1, beta)) == 0);
  }
  const ut::BatchNorm norm{images({0, 8, 1, 1})};
  const Ran training{ut::plan_training(gpu().handle, norm)};
  CHECK(training.error("running.variance", training["running.variance"]) == 0);
  const Ran back{plan_backward(gpu().handle, norm)};
  for (const char* name : {"dscale", "dbias"}) CHECK(back.error(name, HostTensor{{1, 8, 1, 1}}) == 0);
}

TEST_CASE("an untyped plan checks its operands by name", "[gpu]") {
  NEEDS_GPU();
  ut::Graph graph;
  const ut::Value input = graph.input("x", {CUDNN_DATA_FLOAT, Order::channels_first, {4}});
  graph.output("y", input * graph.number("gain"), CUDNN_DATA_FLOAT);
  const ut::Plan plan = plan_graph(gpu().handle, graph);
  const auto x = cx::DeviceBuffer<float>::from_host(std::array{1.F, 2.F, 3.F, 4.F}, gpu().stream);
  cx::DeviceBuffer<float> y{4, gpu().stream};
  cx::Workspace workspace{plan.workspace_size(), gpu().stream};
  const auto run = [&](std::initializer_list<ut::Operand> operands) { plan(gpu().handle, operands, workspace); };
  run({{"gain", 3}, {"y", y}, {"x", x}});
  CHECK(y.to_host() == std::vector{3.F, 6.F, 9.F, 12.F});
  // From a thread that has no context yet.
  const cx::HandleView handle = gpu().handle;
  std::async(std::launch::async, [&] { plan(handle, {{"gain", -1}, {"y", y}, {"x", x}}, workspace); }).get();
  CHECK(y.to_host() == std::vector{-1.F, -2.F, -3.F, -4.F});

  REFUSES("no operand z; it takes x, gain, y", run({{"z", y}}));
  REFUSES("x is given twice", run({{"x", x}, {"x", x}}));
  REFUSES("gain was left out", run({{"x", x}, {"y", y}}));
  REFUSES("cannot be const", run({{"y", x}}));
  REFUSES("must hold float, but it holds half", run({{"x", CUDNN_DATA_HALF, x.data(), 4}}));
  REFUSES("gain must be a number", run({{"gain", x}}));
  REFUSES("x must be device memory", run({{"x", 1}}));
  REFUSES("x has 3 elements", run({{"x", x.span().subspan(0, 3)}, {"gain", 1}, {"y", y}}));
}

struct Counting : cx::Allocator {
  void* allocate(std::size_t bytes, cx::StreamView stream) override {
    void* memory = nullptr;
    if (is_full || cudaMallocAsync(&memory, bytes, stream.native()) != cudaSuccess) return nullptr;
    ++calls, held += bytes;
    return memory;
  }
  void deallocate(void* memory, std::size_t bytes, cx::StreamView stream) noexcept override {
    held -= bytes;
    cudaFreeAsync(memory, stream.native());
  }
  [[nodiscard]] std::size_t idle_bytes(cx::Device /*device*/) const override { return std::size_t{1} << 50; }

  std::size_t calls = 0, held = 0;
  bool is_full = false;
};

TEST_CASE("searches and checks take their memory from the policy's allocator", "[gpu]") {
  NEEDS_GPU();
  Counting allocator;
  cx::Policy policy = GENERATE(cx::Policy{.search = cx::Search::timed}, cx::Policy{.verify = true});
  policy.allocator = &allocator;
  const auto plan = [&] {
    return ut::plan_convolution(gpu().handle, Direction::forward,
                                {images({2, 8, 5, 5}, CUDNN_DATA_FLOAT), images({8, 8, 3, 3}, CUDNN_DATA_FLOAT)},
                                policy);
  };
  CHECK(cx::try_plan(plan).reason().empty());
  CHECK((allocator.calls > 0 && allocator.held == 0));
  allocator.is_full = true;
  CHECK_THAT(std::string{cx::try_plan(plan).reason()}, ContainsSubstring("allocator could not give"));
  CHECK(cx::detail::free_memory(&allocator) > std::size_t{1} << 50);
}

TEST_CASE("what CUDA's pool holds idle counts as free", "[gpu]") {
  NEEDS_GPU();
  // More than other tests, which may be running, take or give back meanwhile.
  const std::size_t before = cx::detail::free_memory(nullptr), block = before / 4;
  static_cast<void>(cx::Workspace{block, gpu().stream});
  CHECK(cx::detail::free_memory(nullptr) > before - block / 2);
  gpu().stream.synchronize();
}

}  // namespace
}  // namespace testing
