// What holds for every family on the GPU: planning, capture, NaN, running in place, and large sizes.

#include "harness.hpp"

namespace testing {
namespace {

using Image = cx::TensorDescriptor<float, cx::NCHW>;

/// Captures the work in a CUDA graph, and replays that.
void replay(const std::function<void()>& work, int times = 1) {
  const cudaStream_t stream = gpu().stream.native();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cx::check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "capturing");
  CHECK_NOTHROW(work());
  cx::check(cudaStreamEndCapture(stream, &graph), "capturing");
  cx::check(cudaGraphInstantiate(&executable, graph), "instantiating");
  for (int i = 0; i < times; ++i) cx::check(cudaGraphLaunch(executable, stream), "replaying");
  gpu().stream.synchronize();
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
}

TEST_CASE("planning leaves the handle's stream as it was, even in a capture", "[gpu][contract]") {
  NEEDS_GPU();
  const Image data{{1, 2, 3, 4}};
  const OnGpu y{layout_of(data), HostTensor{{24}, 1}};
  replay([&] { cx::plan_scale(gpu().handle, data)(gpu().handle, {.y = y.as<float>(), .value = 2}, {}); }, 3);
  y.expect("y", HostTensor{{24}, 8});

  const cx::Handle on_default{cx::StreamView{nullptr}};
  CHECK(cx::plan_scale(on_default, data).workspace_size() == 0);
  CHECK(on_default.stream().native() == nullptr);
}

TEST_CASE("planning takes no memory for the operands", "[gpu][large]") {
  NEEDS_GPU();
  const auto peak = [] {
    std::uint64_t bytes = 0;
    cx::check(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrReservedMemHigh, &bytes), "reading graph memory");
    return bytes;
  };
  const std::uint64_t before = peak();
  // 8 GB each time, so a leak would show too.
  const cx::ActivationDescriptor relu{Image{{1000, 2000, 1000, 1}}};
  for (int i = 0; i < 20; ++i) CHECK(cx::plan_backward(gpu().handle, relu).engine() == "cudnn:direct");
  CHECK(peak() == before);
  CHECK_THROWS_AS(cx::plan_forward(gpu().handle, cx::ActivationDescriptor{Image{{2048, 1024, 1024, 1}}}),
                  cx::NotSupported);
}

TEST_CASE("a replayed RNN and dropout work as eager ones do", "[gpu][capture]") {
  NEEDS_GPU();
  const auto& handle = gpu().handle;
  const Image data{{4, 3, 8, 1}};
  const cx::RnnDescriptor<float, cx::RnnCell::gru> rnn{{.steps = 4, .batch = 3, .features = 8, .lengths = {2, 4, 3}},
                                                       {.hidden_size = 8, .layers = 2, .dropout = 0.5}};
  const cx::DropoutDescriptor dropout{data};
  const auto training = cx::plan_training(handle, rnn);
  const auto backward = cx::plan_backward(handle, rnn);
  const auto drop = cx::plan_forward(handle, dropout);
  const Layout weights = plain<float>({static_cast<std::int64_t>(rnn.weights(handle).size)});
  const OnGpu x{layout_of(data), random(data)}, w{weights, random_for(weights)}, y{layout_of(data)},
      dy{layout_of(data)}, dx{layout_of(data)}, dw{weights};
  cx::Workspace workspace{std::max(training.workspace_size(), backward.workspace_size()), gpu().stream};
  cx::DeviceBuffer<std::byte> reserve{rnn.reserve_size(handle), gpu().stream};
  cx::DeviceBuffer<std::byte> mask{dropout.mask_size(), gpu().stream};
  cx::DeviceBuffer state = cx::make_dropout_state(handle, 5);
  const auto step = [&] {
    training(
        handle,
        {.x = x.as<float>(), .weights = w.as<float>(), .y = y.as<float>(), .reserve = reserve, .dropout_state = state},
        workspace);
    drop(handle, {.x = y.as<float>(), .y = dy.as<float>(), .mask = mask, .state = state}, workspace);
    backward(handle,
             {.x = x.as<float>(),
              .weights = w.as<float>(),
              .y = y.as<float>(),
              .dy = dy.as<float>(),
              .dx = dx.as<float>(),
              .dweights = dw.as<float>(),
              .reserve = reserve,
              .dropout_state = state},
             workspace);
  };
  step();
  step();
  const HostTensor second = dw.values();
  step();
  CHECK(relative_error(dw.values(), second) > 0.1);
  cx::seed_dropout_state(handle, state, 5);
  replay(step, 2);
  CHECK(relative_error(dw.values(), second) == 0);
}

TEST_CASE("the families are timed and cached as convolutions are", "[gpu][contract]") {
  NEEDS_GPU();
  cx::PlanCache cache;
  const cx::Policy policy{.search = cx::Search::timed, .cache = &cache};
  const Image data{{8, 16, 32, 32}};
  const auto plan = [&](double coefficient) {
    return cx::plan_forward(gpu().handle, cx::ActivationDescriptor{data, {cx::ActivationMode::elu, coefficient}},
                            policy);
  };
  const auto first = plan(1);
  CHECK(first.milliseconds() > 0);
  CHECK(&plan(1).engine() == &first.engine());
  CHECK(&plan(2).engine() != &first.engine());
  CHECK(cx::plan_backward(gpu().handle, cx::PoolingDescriptor{data, {.window = {2, 2}}}, policy).milliseconds() > 0);
  CHECK(cx::plan_backward(gpu().handle, cx::GridSamplerDescriptor{data, {8, 4, 4}}, policy).milliseconds() > 0);
  CHECK(cx::plan_forward(gpu().handle, cx::DropoutDescriptor{data}, policy).milliseconds() > 0);
  CHECK(cx::plan_set(gpu().handle, data, policy).milliseconds() > 0);
  CHECK(cx::plan_loss(gpu().handle, cx::CtcLossDescriptor<float>{{20, 4, 6, 5}}, policy).milliseconds() > 0);
  CHECK(cx::plan_backward(gpu().handle, cx::RnnDescriptor<float, cx::RnnCell::lstm>{{5, 4, 8}, {8}}, policy)
            .milliseconds() > 0);
}

TEST_CASE("an activation runs in place, and softmax refuses to", "[gpu][contract]") {
  NEEDS_GPU();
  const Image data{{2, 3, 4, 5}};
  const cx::ActivationOptions options{.mode = cx::ActivationMode::tanh};
  const cx::ActivationDescriptor activation{data, options};
  const HostTensor x = random(data);
  const HostTensor dy = random(data);
  const OnGpu kept{layout_of(data), x}, values{layout_of(data), x}, gradient{layout_of(data), dy};
  gpu().run(cx::plan_forward(gpu().handle, activation), {.x = values.as<float>(), .y = values.as<float>()});
  values.expect("y", reference::evaluate(reference::activation(options), {x})[0]);
  gpu().run(cx::plan_backward(gpu().handle, activation),
            {.x = kept.as<float>(), .y = values.as<float>(), .dy = gradient.as<float>(), .dx = gradient.as<float>()});
  gradient.expect("dx", reference::gradients(reference::activation(options), {x}, {dy})[0]);

  const auto softmax = cx::plan_forward(gpu().handle, cx::SoftmaxDescriptor{data});
  CHECK_THROWS_WITH(gpu().run(softmax, {values.as<float>(), values.as<float>()}), ContainsSubstring("overlaps x"));
  CHECK_THROWS_WITH(gpu().run(softmax, {kept.as<float>(), values.as<float>().subspan(4)}),
                    ContainsSubstring("y has 116"));
}

TEMPLATE_TEST_CASE("NaN propagates through comparisons", "[gpu][contract]", cx::NCHW, cx::NHWC) {
  NEEDS_GPU();
  const auto& handle = gpu().handle;
  const cx::TensorDescriptor<float, TestType> data{{1, 2, 2, 2}};
  HostTensor values{{8}, 1};
  values[1] = std::nan("");
  const OnGpu x{layout_of(data), values}, ones{layout_of(data), HostTensor{{8}, 1}};
  const auto nans = [&](const auto& plan, const auto&... inputs) {
    const OnGpu y{layout_of(data), HostTensor{{8}}};
    gpu().run(plan, {inputs.template as<float>()..., y.as<float>()});
    return std::ranges::count_if(y.values().values, [](double value) { return std::isnan(value); });
  };
  CHECK(nans(cx::plan_forward(handle, cx::ActivationDescriptor{data}), x) == 1);
  CHECK(nans(cx::plan_forward(handle, cx::ActivationDescriptor{data, {cx::ActivationMode::clipped_relu}}), x) == 1);
  CHECK(nans(cx::plan_forward(handle, cx::PoolingDescriptor{data, {.window = {2, 2}}}), x) == 1);
  for (const auto op : {cx::ReductionOp::min, cx::ReductionOp::max, cx::ReductionOp::abs_max}) {
    CHECK(nans(cx::plan_reduce(handle, cx::ReductionDescriptor{data, {op}}), x) == 1);
  }
  for (const auto op : {cx::BinaryOp::min, cx::BinaryOp::max}) {
    CHECK(nans(cx::plan_binary(handle, {op}, data, data), x, ones) == 1);
    CHECK(nans(cx::plan_binary(handle, {op}, data, data), ones, x) == 1);
  }
}

TEMPLATE_TEST_CASE("a misaligned tensor of a shape that invites wide loads is right", "[gpu][misaligned]",
                   FLOATING_TYPES, std::int8_t) {
  NEEDS_GPU();
  using T = TestType;
  const cx::TensorShape<4> shape{2, 32, 8, 8};
  const cx::Alignment alignment{sizeof(T)};
  const cx::TensorDescriptor<T, cx::NHWC> last{shape, alignment};
  const cx::TensorDescriptor<T, cx::NCHW> first{shape, alignment};
  const cx::TensorDescriptor<double, cx::NCHW> wide{shape, cx::Alignment{8}};
  const HostTensor x = random_for(layout_of(last));
  const OnGpu a{layout_of(last), x}, b{layout_of(first)}, c{layout_of(last)}, d{layout_of(last)}, e{layout_of(wide)};
  gpu().run(cx::plan_transform(gpu().handle, last, first), {a.as<T>(), b.as<T>()});
  gpu().run(cx::plan_transform(gpu().handle, first, last), {b.as<T>(), c.as<T>()});
  gpu().run(cx::plan_set(gpu().handle, last), {.y = d.as<T>(), .value = 0});
  gpu().run(cx::plan_add(gpu().handle, last, last), {c.as<T>(), d.as<T>()});
  if constexpr (cx::Floating<T>) gpu().run(cx::plan_scale(gpu().handle, last), {.y = d.as<T>(), .value = 2});
  gpu().run(cx::plan_transform(gpu().handle, last, wide), {d.as<T>(), e.as<double>()});
  e.expect("the last copy", blended(x, x, cx::Floating<T> ? 2 : 1, 0));
}

TEST_CASE("a dimension past 65535 is right to its end", "[gpu][large]") {
  NEEDS_GPU();
  const auto& handle = gpu().handle;
  for (const cx::TensorShape<4> shape : {cx::TensorShape<4>{70000, 2, 1, 1}, {1, 70000, 2, 1}, {1, 2, 70000, 1}}) {
    const Image data{shape};
    const Layout& layout = layout_of(data);
    INFO(data.to_string());
    const HostTensor x = random(data);
    const OnGpu x_gpu{layout, x};
    const auto check = [&](const std::string& name, const auto& plan, const HostTensor& expected) {
      for_each_engine([&](const cx::Policy& policy) {
        const OnGpu y{plain<float>(expected.dims)};
        const cx::Plan made = ran(plan(policy), {x_gpu.as<float>(), y.as<float>()});
        y.expect(name, expected);
        return made;
      });
    };
    check(
        "softmax", [&](auto& p) { return cx::plan_forward(handle, cx::SoftmaxDescriptor{data}, p); },
        reference::evaluate(reference::softmax(x.dims, {}), {x})[0]);
    check(
        "LRN", [&](auto& p) { return cx::plan_forward(handle, cx::LrnDescriptor{data, {.size = 1}}, p); },
        reference::evaluate(reference::lrn(x.dims, {.size = 1}), {x})[0]);
    check(
        "pooling",
        [&](auto& p) { return cx::plan_forward(handle, cx::PoolingDescriptor{data, {.window = {1, 1}}}, p); }, x);
    check("add", [&](auto& p) { return cx::plan_add(handle, data, data, p, {}); }, x);
    check(
        "sum", [&](auto& p) { return cx::plan_reduce(handle, cx::ReductionDescriptor{data, {.axes = {1}}}, p); },
        reference::reduce(x, {shape.n, 1, shape.h, 1}, cx::ReductionOp::sum).first);
  }
}

}  // namespace
}  // namespace testing
