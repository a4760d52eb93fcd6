#include <cmath>

#include "compile/rewrites.hpp"

namespace {

using Specs = std::vector<ag::ArraySpec>;

constexpr const char* scaling_source = R"(
extern "C" __global__ void scale(const float* x, float* y, BFloat16* narrow, long long count, float factor) {
  const long long i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) narrow[i] = convert<BFloat16>(y[i] = x[i] * x[i] * factor);
})";

/// (x) -> (factor * x^2, the same flattened and in bfloat16)
const ag::CustomOp scaled_square{
    .name = "scaled_square",
    .results =
        [](const Specs& inputs, std::span<const double>) {
          if (inputs[0].shape.size() != 2) throw ag::InvalidArgument{"scaled_square: expected a matrix"};
          return Specs{inputs[0], {{inputs[0].shape[0] * inputs[0].shape[1]}, ag::bfloat16}};
        },
    .cuda =
        [](const ag::KernelCall& call) {
          const std::int64_t count = call.inputs[0].numel;
          call.run_source(scaling_source, "scale", {{static_cast<unsigned>((count + 63) / 64)}, {64}},
                          call.inputs[0].data<float>(), call.outputs[0].data<float>(), call.outputs[1].address, count,
                          static_cast<float>(call.numbers[0]));
        },
    .cpu =
        [](const ag::KernelCall& call) {
          for (std::int64_t i = 0; i < call.inputs[0].numel; ++i) {
            const float x = call.inputs[0].data<float>()[i];
            const float y = call.outputs[0].data<float>()[i] = x * x * static_cast<float>(call.numbers[0]);
            static_cast<std::uint16_t*>(call.outputs[1].address)[i] = (std::bit_cast<std::uint32_t>(y) + 0x8000) >> 16U;
          }
        },
    .backward =
        [](const ag::GradientCall& given) {
          const Tensor& x = given.inputs[0];
          return Tensors{(given.grads[0] + given.grads[1].view(x.shape())) * x * (2 * given.numbers[0])};
        }};

}  // namespace

DEVICE_TEST_CASE("a custom op gives its results and two derivatives, from any strides", "[custom_op]") {
  const Tensor x = ag::randn({9, 71}, {.device = device, .requires_grad = true});
  const Tensor part = x.t().narrow(0, 1, 70);
  const Tensors results = scaled_square({part}, {3});
  CHECK(error_between(results[0], 3 * part * part) < 1e-6);
  CHECK(results[1].dtype() == ag::bfloat16);
  CHECK(error_between(results[1], (3 * part * part).flatten()) < 0x1p-8);

  const Tensor slope = ag::grad({results[0].sum()}, {x}, {.create_graph = true})[0].narrow(1, 1, 70);
  CHECK(error_between(slope, 6 * part.t()) < 1e-6);
  CHECK(ag::grad({slope.sum()}, {x})[0].sum().item<double>() == 6 * 9 * 70);
  CHECK(scaled_square({ag::zeros({0, 3}, {.device = device})}, {3})[0].numel() == 0);
}

DEVICE_TEST_CASE("a custom op is a step of a compiled function, and follows its numbers", "[custom_op]") {
  double factor = 2;
  auto step = ag::compile([&](const Tensor& given) {
    const Tensor x = given.detach().requires_grad_();
    return ag::grad({scaled_square({x + 1}, {factor})[0].sin().sum()}, {x})[0];
  });
  for (int call = 0; call < 8; ++call) {
    factor = call < 4 ? 2 : 0.5;
    const Tensor x = ag::randn({5, 40}, {.device = device});
    CHECK(error_between(step(x), cos((x + 1).square() * factor) * 2 * factor * (x + 1)) < 1e-4);
  }
  CHECK(steps_named(step.trace(), "scaled_square") == 1);
  CHECK(step.trace_count() == 2);
}

TEST_CASE("a custom op names what it lacks or was wrongly given", "[custom_op]") {
  const Tensor x = ag::randn({2, 3}, {.requires_grad = true});
  CHECK_REFUSED(scaled_square({x.flatten()}, {1}), "expected a matrix");
  CHECK_REFUSED(scaled_square({}), "scaled_square: expected at least one tensor");
  CHECK_REFUSED(scaled_square({x.to(ag::float64)}, {1}), "asked for float32 elements, but they are float64");

  ag::CustomOp op = scaled_square;
  op.backward = [](const ag::GradientCall& given) { return Tensors{given.grads[1]}; };
  CHECK_REFUSED(op({x}, {1})[0].sum().backward(), "expected gradient 0 to have shape [2, 3], got [6]");
  op.backward = nullptr;
  CHECK_REFUSED(op({x}, {1})[0].sum().backward(), "scaled_square: this operation has no gradient");
  op.cpu = op.cuda;
  CHECK_REFUSED(op({x}, {1}), "a kernel from source needs a GPU");
  op.cpu = nullptr;
  CHECK_REFUSED(op({x}, {1}), "it has no kernel for cpu");
}

TEST_CASE("a kernel from source is refused with the compiler's words, or for its arguments",
          "[custom_op][gpu][api_errors]") {
  NEEDS_GPU();
  const Tensor x = ag::ones({4}, {.device = ag::Device::cuda()});
  const auto run = [&](void (*launch)(const ag::KernelCall&)) {
    return ag::CustomOp{.name = "mine", .cuda = launch}({x});
  };
  CHECK_REFUSED(run([](const ag::KernelCall& call) { call.run_source("\nnot C++", "f", {}); }), "(2): error");
  CHECK_REFUSED(run([](const ag::KernelCall& call) { call.run_source(scaling_source, "other", {}); }), "kernel other");
  CHECK_REFUSED(run([](const ag::KernelCall& call) {
                  call.run_source(scaling_source, "scale", {}, &call, &call, &call, 4, 1.0);
                }),
                "takes arguments of [8, 8, 8, 8, 4] bytes, but was given some of [8, 8, 8, 4, 8]");
  CHECK(ag::cuda::current_stream() != nullptr);
  CHECK(x.sum().item<int>() == 4);
}
