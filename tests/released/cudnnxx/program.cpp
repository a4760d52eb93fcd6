// Uses cudnnxx's public API widely, on inputs whose results are known exactly. It is valid CUDA too.

#include <algorithm>
#include <cmath>
#include <vector>

#include "cases.hpp"

namespace {

namespace cg = cx::graph;

using cx::half;
using Images = cx::TensorDescriptor<half, cx::NHWC>;
using Filter = cx::FilterDescriptor<half, cx::NHWC>;
using Planes = cx::TensorDescriptor<float, cx::NCHW>;

bool mentions(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// `size` elements that go through `pattern` again and again.
template <class T>
cx::DeviceBuffer<T> repeated(cx::HandleView handle, std::size_t size, const std::vector<float>& pattern) {
  std::vector<T> values(size);
  for (std::size_t i = 0; i < size; ++i) values[i] = static_cast<T>(pattern[i % pattern.size()]);
  return cx::DeviceBuffer<T>::from_host(values, handle.stream());
}

/// Memory for a result, holding a value that no case expects.
template <class T>
cx::DeviceBuffer<T> output(cx::HandleView handle, std::size_t size) {
  return repeated<T>(handle, size, {-99});
}

template <class T>
bool repeats(const cx::DeviceBuffer<T>& buffer, const std::vector<float>& pattern, float tolerance = 1e-4F) {
  const std::vector<T> values = buffer.to_host();
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!(std::abs(static_cast<float>(values[i]) - pattern[i % pattern.size()]) <= tolerance)) return false;
  }
  return !values.empty();
}

template <class Plan>
void run(cx::HandleView handle, const Plan& plan, const typename Plan::Operands& operands) {
  cx::Workspace workspace{plan.workspace_size(), handle.stream()};
  plan(handle, operands, workspace);
  handle.stream().synchronize();
}

template <class Exception>
bool throws(std::string_view part, const std::function<void()>& action) {
  try {
    action();
  } catch (const Exception& error) {
    return mentions(error.message(), part) && mentions(error.where().file_name(), "program.cpp");
  }
  return false;
}

void descriptors() {
  const Images input{{.n = 2, .c = 8, .h = 6, .w = 5}};
  expect(input.dims() == cx::Dims<4>{2, 8, 6, 5} && input.strides() == cx::Dims<4>{240, 1, 40, 8});
  expect(input.size() == 480 && input.size_bytes() == 960 && input.shape().h == 6 && input.native() != nullptr);
  expect(fmt::to_string(input) == "half NHWC [2, 8, 6, 5]" && cx::data_type_of<half> == CUDNN_DATA_HALF);

  const cx::TensorDescriptor<float, cx::Strided<2>> gaps{{3, 2}, {4, 1}, cx::Alignment{4}};
  expect(gaps.size() == 10 && gaps.alignment().bytes == 4);

  const Filter filter{{.k = 4, .c = 4, .r = 3, .s = 3}};
  const cx::ConvolutionDescriptor<float> convolution{
      {.padding = {1, 0}, .padding_end = {{0, 1}}, .stride = {2, 1}, .dilation = {1, 2}, .groups = 2}};
  expect(convolution.output(input, filter) == Images{{2, 4, 3, 2}} && convolution.options().groups == 2);

  const cx::TensorDescriptor<double, cx::NCDHW> volume{{.n = 1, .c = 2, .d = 4, .h = 4, .w = 4}};
  const cx::FilterDescriptor<double, cx::NCDHW> cube{{.k = 3, .c = 2, .t = 2, .r = 2, .s = 2}};
  expect(cx::ConvolutionDescriptor<double, 3>{}.output(volume, cube).size() == 81);

  const cx::BatchNormDescriptor norm{input, {.mode = cx::BatchNormMode::per_activation, .epsilon = 0}};
  expect(norm.parameters().size() == 240 && norm.options().epsilon == 0 && cx::cumulative_average(3) == 0.25);
  const cx::PoolingDescriptor pooling{input, {.window = {3, 3}, .stride = {2, 2}, .padding = {1, 1}}};
  expect(pooling.output() == Images{{2, 8, 3, 3}} && pooling.options().mode == cx::PoolingMode::max);

  const cx::RnnDescriptor<float, cx::RnnCell::lstm> lstm{
      {.steps = 5, .batch = 2, .features = 3, .layout = cx::SequenceLayout::packed, .lengths = {5, 2}},
      {.hidden_size = 4, .layers = 2, .bidirectional = true}};
  expect(lstm.sizes().x == 21 && lstm.sizes().y == 56 && lstm.sizes().c == 32);

  const auto qkv = cx::packed_qkv<cx::bfloat16>({.batch = 2, .heads = 4, .length = 16, .head_size = 8}, 2);
  expect(qkv.k_offset == 32 && qkv.v_offset == 48 && qkv.size == 2048);
  constexpr cx::AttentionFeatures features{.bias = true, .padding = true, .dropout = true};
  const cx::AttentionDescriptor<cx::bfloat16, features> attention{
      qkv.q,
      qkv.k,
      qkv.v,
      cx::attention_bias<cx::bfloat16>({.queries = 16, .keys = 16}),
      {.causal = cx::Causal::bottom_right, .scale = 0.5, .dropout = 0.1}};
  expect(attention.output().size() == 1024 && attention.log_sum_exp().size() == 128 && attention.scale() == 0.5);
}

void errors_and_versions() {
  expect(throws<cx::InvalidArgument>("dimension", [] { const Images empty{{.n = 0, .c = 1, .h = 1, .w = 1}}; }));
  expect(throws<cx::NotSupported>("a raw call", [] { cx::check(CUDNN_STATUS_NOT_SUPPORTED, "a raw call"); }));
  expect(throws<cx::OutOfMemory>("a raw call", [] { cx::check(cudaErrorMemoryAllocation, "a raw call"); }));
  expect(throws<cx::Error>("span", [] { static_cast<void>(cx::DeviceSpan<float>{}.subspan(0, 1)); }));
  expect(mentions(cx::to_string(CUDNN_STATUS_BAD_PARAM), "BAD_PARAM"));
  expect(cx::Version::from_cudnn(91900).to_string() == "9.19.0" && cx::Version::from_cuda(13020).minor == 2);
  expect(cx::loaded_cudnn_version().major == cx::compiled_cudnn_version.major);
  expect(!cx::inspect_sublibraries().empty());
}

void solvers() {
  const std::vector<cx::SliceOption> options{{.size = 1, .cost = {.milliseconds = 2, .workspace_size = 10}},
                                             {.size = 2, .cost = {.milliseconds = 3, .workspace_size = 20}}};
  expect(cx::fastest_division(5, options, 20).value().counts == std::vector<std::int64_t>{1, 2});
  expect(!cx::fastest_division(5, options, 9) && cx::pareto_divisions(5, options).size() == 2);
  const std::vector<std::vector<cx::Cost>> sets{{{9, 0}, {1, 10}}, {{5, 0}, {1, 10}, {6, 10}}};
  expect(cx::pareto_front(sets[1]) == std::vector<std::size_t>{0, 1});
  expect(cx::share_workspace(sets, 10).value() == std::vector<std::size_t>{1, 0});
}

struct Operands {
  cx::In<half> x, w;
  cx::In<float> scale, bias;
  cx::InNumber alpha;
  cx::Out<float> y;
};

void graph_shapes() {
  const Images input{{.n = 2, .c = 16, .h = 8, .w = 8}};
  const Filter filter{{.k = 16, .c = 16, .r = 3, .s = 3}};
  const cx::TensorDescriptor<float, cx::NHWC> channels{{.n = 1, .c = 16, .h = 1, .w = 1}};
  const cx::ConvolutionDescriptor<float> convolution;

  cg::Graph<Operands> graph;
  const auto x = convolve(convolution, graph.input<&Operands::x>(input), graph.input<&Operands::w>(filter));
  const auto scale = graph.input<&Operands::scale>(channels);
  const auto bias = graph.input<&Operands::bias>(channels);
  const auto norm = batch_norm(x, {.scale = scale, .bias = bias, .epsilon = 1e-3});
  const auto back = batch_norm_backward(x, {.dy = norm.y, .scale = scale, .mean = norm.mean, .inv_std = norm.inv_std});
  expect(back.dscale.dims() == channels.dims() && statistics(x).square_sum.dims() == channels.dims());
  expect(instance_norm(x, {.scale = scale, .bias = bias}).mean.dims() == cx::Dims<4>{2, 16, 1, 1});
  expect(layer_norm(x, {.scale = scale, .bias = bias}).inv_std.dims() == cx::Dims<4>{2, 1, 6, 6});
  expect(max_pool({.size = {2, 2}}, x).y.dims() == cx::Dims<4>{2, 16, 3, 3});
  expect(upsample_bilinear(average_pool(cg::Average::include_padding, {.size = {2, 2}}, x)).dims() == x.dims());
  expect(matmul(cg::cast<half>(x), cg::cast<half>(x)).dims() == x.dims());

  const auto masked = select(compare(cg::Comparison::less, index(x, 2), 3), activate(cg::Activation::gelu(), x), 0);
  graph.output<&Operands::y>(reduce(cg::Reduction::abs_max, -pointwise(cg::Unary::exp, masked), {0, 2, 3}));
  expect(graph.size<&Operands::y>() == 16 && mentions(graph.to_string(), "scale: float NHWC [1, 16, 1, 1]"));

  namespace fused = cx::fused;
  const auto sums = fused::normalized_forward_statistics(convolution, input, filter);
  expect(sums.size<&fused::NormalizedForwardStatisticsOperands<half>::y>() == 1152);
  expect(fused::finalize(input).size<&fused::FinalizeOperands<half>::folded_scale>() == 16);
  const auto int8 = fused::quantized(cx::ConvolutionDescriptor<std::int32_t>{},
                                     cx::TensorDescriptor<std::int8_t, cx::NHWC>{input.shape()},
                                     cx::FilterDescriptor<std::int8_t, cx::NHWC>{filter.shape()});
  expect(int8.size<&fused::QuantizedOperands<>::y>() == 1152);
}

void memory_and_views(cx::HandleView handle) {
  const cx::StreamView stream = cx::HandleView::from_opaque(handle.native()).stream();
  expect(stream.native() == handle.stream().native() && stream.device() == cx::Device::current());
  auto buffer = cx::DeviceBuffer<float>::zeros(4, stream);
  expect(repeats(buffer, {0}) && buffer.size_bytes() == 16 && buffer.span().subspan(1).alignment().bytes == 4);
  buffer.copy_from_host(std::vector<float>{1, 2, 3, 4});
  expect(repeats(buffer, {1, 2, 3, 4}));
}

void convolutions(cx::HandleView handle) {
  const Images input{{.n = 4, .c = 8, .h = 6, .w = 6}};
  const Filter filter{{.k = 8, .c = 8, .r = 3, .s = 3}};
  const cx::ConvolutionDescriptor<float> convolution;
  const std::size_t outputs = convolution.output(input, filter).size();
  const auto x = repeated<half>(handle, input.size(), {1});
  const auto w = repeated<half>(handle, filter.size(), {1});
  const auto dy = repeated<half>(handle, outputs, {1});
  auto y = output<half>(handle, outputs);
  auto dx = output<half>(handle, input.size());
  auto dw = output<half>(handle, filter.size());

  cx::PlanCache cache{{.capacity = 64}};
  cx::Policy policy{.workspace_limit = 64 << 20, .allow_fft = false, .allow_winograd = false, .cache = &cache};
  const cx::ForwardPlan<half> forward = cx::plan_forward(handle, convolution, input, filter, policy);
  run(handle, forward, {.x = x, .w = w, .y = y});
  expect(repeats(y, {72}) && !forward.numerics().fft && forward.slices().empty() && !forward.milliseconds());
  expect(cx::plan_forward(handle, convolution, input, filter, policy).engine() == forward.engine());
  expect(cache.statistics().hits == 1 && forward.device() == handle.device());
  expect(throws<cx::InvalidArgument>("elements", [&] { run(handle, forward, {.x = w, .w = w, .y = y}); }));

  run(handle, cx::plan_forward(handle, convolution, input, filter, policy, {.alpha = 2, .beta = 1}), {x, w, y});
  expect(repeats(y, {216}));
  run(handle, cx::plan_backward_data(handle, convolution, input, filter, policy), {.dy = dy, .w = w, .dx = dx});
  expect(static_cast<float>(dx.to_host().front()) == 8);

  const cx::classic::Forward<half> classic{convolution, input, filter};
  const auto best = classic.heuristics(handle, policy).front();
  cx::Workspace workspace{best.workspace_size, handle.stream()};
  classic(handle, best.algorithm, {.x = x, .w = w, .y = y}, workspace);
  expect(best.status == CUDNN_STATUS_SUCCESS && repeats(y, {72}));

  policy.micro_batch = cx::MicroBatch::powers_of_two;
  const auto timed = cx::plan_backward_filter(handle, convolution, input, filter, policy);
  run(handle, timed, {.x = x, .dy = dy, .dw = dw});
  expect(repeats(dw, {64}) && timed.milliseconds().has_value());
  const auto front = cx::pareto_plans<cx::Direction::forward>(handle, convolution, input, filter, policy);
  expect(cx::share_workspace(std::vector<std::vector<cx::Cost>>{cx::costs(front)}, 64 << 20).has_value());

  const cx::TransposedConvolutionDescriptor<float> up{{.stride = {3, 3}}};
  auto tripled = output<half>(handle, up.output(input, filter).size());
  run(handle, cx::plan_forward(handle, up, input, filter, {.allow_fft = false}), {.x = x, .w = w, .y = tripled});
  expect(tripled.size() == 9 * input.size() && repeats(tripled, {8}));
}

void batch_norms(cx::HandleView handle) {
  const Planes data{{.n = 2, .c = 2, .h = 2, .w = 2}};
  const cx::BatchNormDescriptor norm{data, {.epsilon = 1e-5}};
  const auto x = repeated<float>(handle, 16, {1, 3});
  const auto scale = repeated<float>(handle, 2, {2});
  const auto ones = repeated<float>(handle, 2, {1});
  auto y = output<float>(handle, 16);
  auto mean = repeated<float>(handle, 2, {0});
  auto variance = repeated<float>(handle, 2, {0});
  run(handle, cx::plan_training(handle, norm),
      {.x = x,
       .y = y,
       .scale = scale,
       .bias = ones,
       .running = {{.mean = mean, .variance = variance}},
       .averaging_factor = 1});
  expect(repeats(y, {-1, 3}) && repeats(mean, {2}) && repeats(variance, {8.0F / 7}));

  const cx::BatchNormDescriptor<float, cx::NCHW, cx::BatchNormFusion::relu> with_relu{data};
  run(handle, cx::plan_inference(handle, with_relu),
      {.x = x, .y = y, .scale = scale, .bias = ones, .running = {.mean = mean, .variance = ones}});
  expect(repeats(y, {0, 3}));

  auto dscale = output<float>(handle, 2);
  auto dbias = output<float>(handle, 2);
  run(handle, cx::plan_backward(handle, norm),
      {.x = x, .dy = x, .dx = y, .scale = scale, .dscale = dscale, .dbias = dbias});
  expect(repeats(dscale, {8}, 1e-3F) && repeats(dbias, {16}) && repeats(y, {0}));
}

void layers(cx::HandleView handle) {
  const Planes data{{.n = 2, .c = 2, .h = 2, .w = 2}};
  const auto x = repeated<float>(handle, 16, {-1, 2, 3, -4});
  const auto ones = repeated<float>(handle, 16, {1});
  auto y = output<float>(handle, 16);
  auto dx = output<float>(handle, 16);

  const cx::ActivationDescriptor relu{data, {.mode = cx::ActivationMode::relu}};
  const cx::PlanFor<cx::UnaryBackwardOperands<float>> relu_backward = cx::plan_backward(handle, relu);
  run(handle, cx::plan_forward(handle, relu), {.x = x, .y = y});
  run(handle, relu_backward, {.x = x, .y = y, .dy = ones, .dx = dx});
  expect(repeats(y, {0, 2, 3, 0}) && repeats(dx, {0, 1, 1, 0}));

  run(handle, cx::plan_forward(handle, cx::SoftmaxDescriptor{data, {.axis = 1}}), {.x = x, .y = y});
  expect(repeats(y, {0.5}));
  run(handle, cx::plan_forward(handle, cx::LrnDescriptor{data, {.size = 1, .alpha = 1, .beta = 1, .k = 1}}), {ones, y});
  expect(repeats(y, {0.5}));

  const cx::PoolingDescriptor pooling{data, {.window = {2, 2}}};
  auto pooled = output<float>(handle, pooling.output().size());
  run(handle, cx::plan_forward(handle, pooling), {.x = x, .y = pooled});
  run(handle, cx::plan_backward(handle, pooling, {.deterministic = true}), {x, pooled, ones, dx});
  expect(repeats(pooled, {3}) && repeats(dx, {0, 0, 1, 0}));

  const cx::DropoutDescriptor dropout{data, {.probability = 0.5}};
  cx::DeviceBuffer<std::byte> state = cx::make_dropout_state(handle, 42);
  cx::DeviceBuffer<std::byte> mask{dropout.mask_size(), handle.stream()};
  run(handle, cx::plan_forward(handle, dropout), {.x = ones, .y = y, .mask = mask, .state = state});
  run(handle, cx::plan_backward(handle, dropout), {.dy = ones, .dx = dx, .mask = mask, .state = state});
  const std::vector<float> kept = y.to_host();
  expect(std::ranges::count(kept, 0.0F) + std::ranges::count(kept, 2.0F) == 16 && repeats(dx, kept));

  const cx::GridShape points{.n = 2, .h = 2, .w = 2};
  const auto flip = repeated<float>(handle, 12, {-1, 0, 0, 0, 1, 0});
  auto grid = output<float>(handle, 16);
  run(handle, cx::plan_forward(handle, cx::AffineGridDescriptor<float>{points}), {.theta = flip, .grid = grid});
  run(handle, cx::plan_forward(handle, cx::GridSamplerDescriptor{data, points}), {.x = x, .grid = grid, .y = y});
  expect(repeats(y, {2, -1, -4, 3}));
}

void arithmetic(cx::HandleView handle) {
  const Planes data{{.n = 2, .c = 2, .h = 2, .w = 2}};
  const auto x = repeated<float>(handle, 16, {-1, 2, 3, -5});
  auto y = output<float>(handle, 16);
  run(handle, cx::plan_set(handle, data), {.y = y, .value = 2});
  run(handle, cx::plan_scale(handle, data), {.y = y, .value = 3});
  run(handle, cx::plan_add(handle, data, data), {.x = x, .y = y});
  expect(repeats(y, {5, 8, 9, 1}));
  run(handle, cx::plan_binary(handle, {.op = cx::BinaryOp::multiply}, data, data), {.a = x, .b = x, .y = y});
  run(handle, cx::plan_unary(handle, cx::UnaryOp::sqrt, data), {.x = y, .y = y});
  expect(repeats(y, {1, 2, 3, 5}));

  const cx::ReductionDescriptor largest{data, {.op = cx::ReductionOp::abs_max, .axes = {2, 3}}};
  auto results = output<float>(handle, largest.output().size());
  auto indices = output<std::int32_t>(handle, results.size());
  run(handle, cx::plan_reduce_with_indices(handle, largest), {.x = x, .y = results, .indices = indices});
  expect(repeats(results, {5}) && repeats(indices, {3}));
  auto dbias = output<float>(handle, 2);
  run(handle, cx::plan_backward_bias(handle, data), {.dy = x, .dbias = dbias});
  expect(repeats(dbias, {-2}));

  auto halves = output<half>(handle, 16);
  run(handle, cx::plan_transform(handle, data, Images{data.shape()}, {}, {.alpha = 2}), {.x = x, .y = halves});
  expect(repeats(halves, {-2, -2, 4, 4, 6, 6, -10, -10}));
}

void sequences(cx::HandleView handle) {
  const cx::RnnDescriptor<float, cx::RnnCell::relu> rnn{{.steps = 3, .batch = 2, .features = 4}, {.hidden_size = 4}};
  const cx::RnnWeightLayout layout = rnn.weights(handle);
  std::vector<float> host(layout.size);
  for (const cx::RnnParameter& parameter : layout.parameters) {
    if (parameter.name == "weight_ih_l0") std::fill_n(&host[parameter.offset], parameter.rows * parameter.columns, 1);
  }
  const auto weights = cx::DeviceBuffer<float>::from_host(host, handle.stream());
  const auto ones = repeated<float>(handle, rnn.sizes().x, {1});
  auto y = output<float>(handle, rnn.sizes().y);
  auto dx = output<float>(handle, rnn.sizes().x);
  cx::DeviceBuffer<std::byte> reserve{rnn.reserve_size(handle), handle.stream()};
  run(handle, cx::plan_training(handle, rnn), {.x = ones, .weights = weights, .y = y, .reserve = reserve});
  run(handle, cx::plan_backward(handle, rnn),
      {.x = ones, .weights = weights, .y = y, .dy = ones, .dx = dx, .reserve = reserve});
  expect(repeats(y, {4}) && repeats(dx, {4}));

  // Of the four equally likely paths over two steps, three spell the one label.
  const cx::CtcLossDescriptor<float> ctc{{.steps = 2, .batch = 1, .classes = 2, .max_label_length = 1}};
  const auto scores = repeated<float>(handle, 4, {0});
  const auto one = repeated<std::int32_t>(handle, 1, {1});
  const auto two = repeated<std::int32_t>(handle, 1, {2});
  auto loss = output<float>(handle, 1);
  run(handle, cx::plan_loss(handle, ctc),
      {.x = scores, .labels = one, .label_lengths = one, .input_lengths = two, .loss = loss});
  expect(repeats(loss, {-std::log(0.75F)}));
}

void attentions(cx::HandleView handle) {
  const auto heads = cx::tokens_first<half>({.batch = 1, .heads = 2, .length = 128, .head_size = 64});
  const cx::AttentionDescriptor attention{heads, heads, heads};
  const auto zeros = repeated<half>(handle, heads.size(), {0});
  const auto v = repeated<half>(handle, heads.size(), {1, 2});
  auto y = output<half>(handle, attention.output().size());
  auto saved = output<float>(handle, attention.log_sum_exp().size());
  run(handle, cx::plan_training(handle, attention), {.q = zeros, .k = zeros, .v = v, .y = y, .log_sum_exp = saved});
  expect(repeats(y, {1, 2}, 1e-2F) && repeats(saved, {std::log(128.0F)}, 1e-3F));

  auto dq = output<half>(handle, heads.size());
  auto dk = output<half>(handle, heads.size());
  auto dv = output<half>(handle, heads.size());
  run(handle, cx::try_plan_backward(handle, attention).value(),
      {.q = zeros, .k = zeros, .v = v, .y = y, .log_sum_exp = saved, .dy = v, .dq = dq, .dk = dk, .dv = dv});
  expect(repeats(dq, {0}) && repeats(dk, {0}) && repeats(dv, {1, 2}, 1e-2F));
}

void graphs(cx::HandleView handle) {
  const Images input{{.n = 2, .c = 32, .h = 8, .w = 6}};
  const Filter filter{{.k = 64, .c = 32, .r = 3, .s = 3}};
  const cx::ConvolutionDescriptor<float> convolution;
  const auto x = repeated<half>(handle, input.size(), {1});
  const auto w = repeated<half>(handle, filter.size(), {0.0625});
  const auto bias = repeated<half>(handle, 64, {-3, -20});
  auto y = output<half>(handle, convolution.output(input, filter).size());
  run(handle, plan_graph(handle, cx::fused::bias_activation(convolution, input, filter), {.allow_fft = false}),
      {.x = x, .w = w, .bias = bias, .y = y});
  expect(repeats(y, {15, 0}));

  cg::Graph<Operands> graph;
  graph.output<&Operands::y>(relu(graph.input<&Operands::x>(input) * graph.number<&Operands::alpha>() + 1));
  auto result = output<float>(handle, graph.size<&Operands::y>());
  const cx::DeviceSpan<const float> unused;
  run(handle, try_plan_graph(handle, graph).value(),
      {.x = x, .w = w, .scale = unused, .bias = unused, .alpha = 3, .y = result});
  expect(repeats(result, {4}));
}

}  // namespace

int main() {
  Cases cases;
  cases.anywhere("descriptors", descriptors);
  cases.anywhere("errors and versions", errors_and_versions);
  cases.anywhere("solvers", solvers);
  cases.anywhere("the shapes of graphs", graph_shapes);
  cases.on_gpu("memory and views", memory_and_views);
  cases.on_gpu("convolution", convolutions);
  cases.on_gpu("batch norm", batch_norms);
  cases.on_gpu("layers", layers);
  cases.on_gpu("arithmetic", arithmetic);
  cases.on_gpu("sequences", sequences);
  cases.on_gpu("attention", attentions);
  cases.on_gpu("graphs", graphs);
  return cases.finish();
}
