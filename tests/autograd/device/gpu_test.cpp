// The GPU against the CPU at sizes that take the vectorised and split paths, and what only a GPU can get wrong.
#include "compile/program.hpp"
#include "core/op.hpp"
#include "core/recorder.hpp"
#include "helpers.hpp"

namespace {

const ag::Device gpu = ag::Device::cuda();
using In = const std::vector<Tensor>&;

/// The GPU in `dtype` against the CPU in float64, on the same random inputs.
void compare(const std::string& name, ag::DType dtype, const std::vector<Shape>& shapes,
             const std::function<Tensor(In)>& function) {
  INFO(name << " in " << to_string(dtype));
  const double tolerance = dtype == ag::float32 ? 2e-5 : dtype == ag::float16 ? 0x1p-9 : 0x1p-6;
  std::vector<Tensor> here;
  std::vector<Tensor> there;
  for (const Shape& shape : shapes) {
    const Tensor x = ag::randn(shape, {dtype}).contiguous(ag::MemoryFormat::channels_last);
    here.push_back(x.to(ag::float64).requires_grad_());
    there.push_back(x.to(gpu).requires_grad_());
  }
  const Tensor expected = function(here);
  const Tensor actual = function(there);
  const Tensor dy = ag::randn(expected.shape(), {dtype});
  expected.backward(dy);
  actual.backward(dy.to(gpu));
  CHECK(error_between(actual, expected) < tolerance);
  for (std::size_t i = 0; i < shapes.size(); ++i) CHECK(error_between(there[i].grad(), here[i].grad()) < tolerance);
}

Tensor cycle(std::int64_t count, int period, const Tensor& like) {
  Integers values;
  for (std::int64_t i = 0; i < count; ++i) values.push_back(i * 7 % period);
  return ag::tensor(values, {.device = like.device()});
}

/// Throws on its second run, which is the one that is captured.
struct FailsWhenCaptured final : ag::detail::Op {
  mutable int runs = 0;

  [[nodiscard]] std::string_view name() const override { return "fails"; }
  [[nodiscard]] std::vector<ag::detail::Result> infer(ag::detail::TensorSpan /*inputs*/) const override {
    return {ag::detail::Result::in_place(0)};
  }
  void run(ag::detail::TensorSpan /*inputs*/, ag::detail::TensorSpan /*outputs*/) const override {
    if (++runs == 2) throw ag::Error("during capture");
  }
};

class RestoreSettings {
 public:
  ~RestoreSettings() {
    ag::backends::cudnn = {};
    ag::backends::cuda = {};
  }
};

}  // namespace

TEST_CASE("our kernels agree with the CPU on large tensors", "[versus][gpu]") {
  NEEDS_GPU();
  const ag::DType dtype = GENERATE(ag::float32, ag::float16, ag::bfloat16);
  ag::manual_seed(3);
  compare("a tail", dtype, {{70'003}, {70'003}}, [](In x) { return x[0].relu() * x[1]; });
  compare("a broadcast", dtype, {{6, 16, 9, 9}, {16, 1, 1}, {6, 1, 9, 9}}, [](In x) { return x[0] * x[1] + x[2]; });
  compare("a slice", dtype, {{90, 104}},
          [](In x) { return x[0].narrow(1, 3, 96).tanh() + x[0].narrow(1, 8, 96).flip(1); });
  compare("one long sum", dtype, {{300'001}}, [](In x) { return x[0].sum(); });
  compare("column sums", dtype, {{5000, 37}}, [](In x) { return x[0].sum(0); });
  compare("row means", dtype, {{3001, 5}}, [](In x) { return x[0].mean(1); });
  compare("maxima", dtype, {{3, 9000, 2}}, [](In x) { return x[0].amax(1); });
  compare("global pooling", dtype, {{9, 64, 7, 7}}, [](In x) { return adaptive_avg_pool2d(x[0], 1); });
  compare("max pooling", dtype, {{5, 16, 13, 11}},
          [](In x) { return max_pool2d(x[0], 3, {.stride = 2, .padding = 1}); });
  compare("index_select", dtype, {{100, 40}}, [](In x) { return x[0].index_select(0, cycle(150, 100, x[0])); });
  compare("cross_entropy", dtype, {{70, 1001}}, [](In x) {
    return cross_entropy(x[0], cycle(70, 1001, x[0]), {.reduction = ag::Reduction::none, .label_smoothing = 0.1});
  });
}

TEST_CASE("cuDNN and cuBLASLt agree with the CPU on large tensors", "[versus][gpu]") {
  NEEDS_GPU();
  const ag::DType dtype = GENERATE(ag::float32, ag::float16, ag::bfloat16);
  ag::manual_seed(4);
  compare("a first layer", dtype, {{8, 1, 28, 28}, {32, 1, 3, 3}},
          [](In x) { return conv2d(x[0], x[1], {.padding = 1}); });
  compare("conv2d", dtype, {{8, 32, 14, 14}, {64, 32, 3, 3}}, [](In x) { return conv2d(x[0], x[1], {.padding = 1}); });
  compare("batch_norm", dtype, {{8, 32, 14, 14}, {32}, {32}},
          [](In x) { return batch_norm(x[0], {}, {}, {x[1], x[2], true}); });
  compare("linear", dtype, {{128, 256}, {10, 256}, {10}}, [](In x) { return linear(x[0], x[1], x[2]); });
  compare("a sliced batch", dtype, {{4, 65, 72}, {1, 64, 48}},
          [](In x) { return matmul(x[0].narrow(2, 1, 64), x[1]); });
  compare("matrices of aligned rows at odd distances", dtype, {{4, 4097}, {4, 64, 48}},
          [](In x) { return matmul(x[0].narrow(1, 0, 4096).view({4, 64, 64}), x[1]); });
}

TEST_CASE("tensors on two devices are refused, and gradients cross back through to()", "[device][gpu]") {
  NEEDS_GPU();
  const Tensor x = ag::tensor({1.0, 2.0}, {.requires_grad = true});
  CHECK_REFUSED(x + x.to(gpu), "add: expected all tensors on one device, got cpu and cuda:0");
  x.to(gpu).pow(2).sum().backward();
  CHECK(x.grad().device().is_cpu());
  CHECK(reals(x.grad()) == Reals{2, 4});
  auto there_and_back = ag::compile([](const Tensor& a) { return ((a * 2).to(gpu).square() + a.to(gpu)).cpu() + 1; });
  for (const double k : {1, 2, 3})
    CHECK(reals(there_and_back(x * k)) == Reals{(4 * k * k) + k + 1, (16 * k * k) + (2 * k) + 1});

  nn::Linear layer{2, 2};
  ag::optim::SGD sgd{layer.parameters()};
  layer.to(gpu);
  layer(x.to(gpu)).sum().backward();
  CHECK_REFUSED(sgd.step(), "move the model first");
}

TEST_CASE("the stream is usable after an exception during capture", "[device][gpu]") {
  NEEDS_GPU();
  const Tensor x = ag::ones({4}, {.device = gpu});
  auto failing = ag::compile([](const Tensor& a) { return ag::detail::apply_one(FailsWhenCaptured{}, {a * 2}); });
  CHECK_REFUSED(failing(x), "during capture");
  auto sum = ag::compile([](const Tensor& a) { return a.sum(); });
  CHECK(sum(x).item<int>() == 4);
  CHECK(sum(x * 2).item<int>() == 8);
}

TEST_CASE("the streams are usable after an exception on the side lane during capture", "[device][gpu]") {
  NEEDS_GPU();
  const Tensor x = ag::ones({4}, {.device = gpu});
  const Tensor y = ag::ones({4}, {.device = gpu});
  // Doubles x and then y on the side lane, with `between` them.
  const auto program = [&](const auto& between) {
    ag::detail::Recorder::Tape tape;
    ag::detail::Recorder recorder{tape};
    x.mul_(2);
    between();
    y.mul_(2);
    ag::detail::Trace trace{.device = gpu, .steps = recorder.steps()};
    for (const std::size_t buffer : {0, 1}) trace.buffers.push_back(recorder.buffer(buffer));
    for (auto& step : trace.steps) step.lane = ag::detail::Lane::side;
    return ag::detail::Program{std::move(trace)};
  };
  CHECK_REFUSED(program([&] { ag::detail::apply_one(FailsWhenCaptured{}, {x}); }).run(), "during capture");
  ag::detail::Program sound = program([] {});
  sound.run();
  sound.run();
  CHECK(reals(x + y) == Reals(4, 16));
}

TEST_CASE("a replay is right after the workspace has grown and the plans have been dropped", "[device][gpu]") {
  NEEDS_GPU();
  const RestoreSettings restore;
  const auto gradient = [](const Tensor& x) {
    const Tensor w = ag::ones({32, x.size(1), 3, 3}, {ag::bfloat16, gpu, true});
    batch_norm(conv2d(x, w), {}, {}, {.training = true}).relu().sum().backward();
    return w.grad();
  };
  ag::backends::cudnn.deterministic = true;
  auto compiled = ag::compile(gradient);
  const Tensor x = ag::randn({8, 3, 12, 12}, {ag::bfloat16, gpu});
  const Tensor expected = compiled(x);

  ag::backends::cudnn.deterministic = false;
  gradient(ag::randn({256, 5, 64, 64}, {ag::bfloat16, gpu}));
  ag::cuda::empty_cache();
  ag::backends::cudnn.deterministic = true;
  const Tensor bystander = ag::zeros({1 << 22}, {.device = gpu});
  CHECK(equal(compiled(x), expected));
  CHECK_FALSE(bystander.any().item<bool>());
}

TEST_CASE("float32 is not rounded to TF32 unless that is allowed", "[device][gpu]") {
  NEEDS_GPU();
  const RestoreSettings restore;
  const TemporaryFolder folder;
  const Tensor x = ag::full({4, 64, 16, 16}, 1 + 0x1p-13, {.device = gpu});
  const Tensor w = ag::ones({64, 64, 1, 1}, {.device = gpu});
  const auto convolved = [&] { return conv2d(x, w).max().item<double>() / 64; };
  const auto multiplied = [&] { return matmul(x.reshape({-1, 64}), w.view({64, 64})).max().item<double>() / 64; };
  CHECK(convolved() == 1 + 0x1p-13);
  CHECK(multiplied() == 1 + 0x1p-13);

  ag::backends::cudnn = {.benchmark = true, .workspace_limit = 1 << 20, .cache_file = folder.path() / "plans"};
  CHECK(convolved() == 1 + 0x1p-13);
  CHECK(exists(folder.path() / "plans"));

  ag::backends::cudnn = {.allow_tf32 = true};
  ag::backends::cuda.matmul.allow_tf32 = true;
  CHECK(convolved() == Approx(1).epsilon(0x1p-10));
  CHECK(multiplied() == Approx(1).epsilon(0x1p-10));
}

TEST_CASE("our kernels are right to the last of more than 2^31 elements", "[huge][gpu]") {
  NEEDS_GPU();
  constexpr std::int64_t rows = (1 << 19) + 1;
  constexpr std::int64_t columns = 4096;
  const auto last = [](const Tensor& x) { return x.view({-1}).select(0, -1).item<double>(); };
  {
    const Tensor x = ag::ones({rows, columns}, {ag::uint8, gpu});
    x.select(0, -1).select(0, -1).fill_(9);
    CHECK(x.sum().item<std::int64_t>() == (rows * columns) + 8);
    CHECK(x.argmax().item<std::int64_t>() == (rows * columns) - 1);
    CHECK(last(x.sum(1)) == columns + 8);
    CHECK(last(x + x.select(0, -1)) == 18);
    CHECK(last(x.index_select(0, ag::arange(rows, {.device = gpu}))) == 9);
    CHECK(last(ag::randint(5, 6, {rows, columns}, {ag::uint8, gpu})) == 5);
  }
  ag::cuda::empty_cache();
  {
    const Tensor x = ag::ones({rows, 16, 16, 16}, {ag::float16, gpu}).permute({0, 3, 1, 2}).detach().requires_grad_();
    const Tensor y = max_pool2d(x, 16);
    CHECK(last(y) == 1);
    y.backward(ones_like(y));
    ag::optim::SGD{{x}, {.lr = 0.5}}.step();
    CHECK(x.select(0, -1).sum().item<double>() == 4096 - 8);
  }
  ag::cuda::empty_cache();
}
