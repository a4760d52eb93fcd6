// Each matrix is scaled by a power of two above its own largest magnitude, so no value overflows and there is no state
// to save. The powers are coarse, which costs a little of each format's range and lets `compile` guess them.
#include "ops/linear/float8.hpp"

#include "autograd/math.hpp"
#include "autograd/modes.hpp"
#include "core/optional_operands.hpp"
#include "device/calls.hpp"
#include "device/launch.hpp"
#include "ops/elementwise/copy.hpp"

namespace autograd::detail {
namespace {

using Float8 = MatmulCall::Float8;

struct Quantized {
  Quantized(const Tensor& matrix, Float8 format, bool transposes) {
    const bool is_fine = format == Float8::e4m3;
    const Tensor x = matrix.contiguous();
    // Short rows take a kernel less, but only a pass down the columns can also cast.
    const Tensor peak = x.abs().to(float32).amax(x.numel() < 1 << 22 ? 1 : 0).amax();
    scale = pointwise(Function::power_above, {peak / (is_fine ? 448 : 57344), is_fine ? 2 : 4});
    Tensors inputs;
    Pointwise cast =
        describe(is_fine ? Function::to_e4m3 : Function::to_e5m2, std::array<Operand, 2>{x, scale}, inputs);
    cast.result.dtype = uint8;
    plain = apply_one(std::move(cast), inputs);
    // The tensor cores take only operands whose terms are neighbours.
    if (transposes) transposed = plain.t().contiguous();
  }

  Tensor scale;
  Tensor plain;
  Tensor transposed;
};

/// (a, b, a's scale, b's scale, [bias]) -> a b' + bias
struct Float8Product final : Op {
  Float8Product(Float8 of_a, DType half, DType result, bool biased)
      : format(of_a), dtype(half), result_type(result), has_bias(biased) {}
  Float8 format;
  DType dtype;
  DType result_type;
  bool has_bias;

  bool operator==(const Float8Product&) const = default;
  [[nodiscard]] std::string_view name() const override { return "matmul_float8"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    return {{dense({inputs[0].size(0), inputs[1].size(0)}, result_type, inputs[0].device())}};
  }

  void run(TensorSpan in, TensorSpan out) const override {
    const std::int64_t k = in[0].size(1);
    const MatmulCall::Problem problem{dtype,     1,  in[0].size(0),        in[1].size(0), k,     {false, k},
                                      {true, k}, 16, result_type != dtype, has_bias,      format};
    launch(in[0].device(), MatmulCall{.problem = problem,
                                      .a = data_of(in[0]),
                                      .b = data_of(in[1]),
                                      .c = data_of(out[0]),
                                      .bias = has_bias ? data_of(in[4]) : nullptr,
                                      .a_scale = data_of<float>(in[2]),
                                      .b_scale = data_of<float>(in[3])});
  }
};

/// (x, w, [bias]) -> (y, the scales of x and w, [x'], [w']). It is recorded, and never applied.
struct Float8Linear final : Op {
  [[nodiscard]] std::string_view name() const override { return "linear"; }

  [[nodiscard]] Tensors save(TensorSpan /*inputs*/, TensorSpan outputs,
                             const std::vector<bool>& /*needs*/) const override {
    return {outputs.begin() + 1, outputs.end()};
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    require<Error>(!is_grad_enabled(), "linear", "a layer in FP8 has no second derivative");
    const TensorSpan saved = context.saved;
    const DType half = context.inputs[0].dtype;
    const Quantized dy{context.grad(), Float8::e5m2, context.needs[1]};
    Tensors grads(context.inputs.size());
    if (grads.size() > 2 && context.needs[2]) grads[2] = context.grad().sum(0);
    if (context.needs[1]) {
      const Float8Product op{Float8::e5m2, half, context.inputs[1].dtype == half ? half : float32, false};
      grads[1] = apply_one(op, {dy.transposed, saved[2], dy.scale, saved[0]});
    }
    if (context.needs[0])
      grads[0] =
          apply_one(Float8Product{Float8::e5m2, half, half, false}, {dy.plain, saved.back(), dy.scale, saved[1]});
    return grads;
  }
};

}  // namespace

Tensor float8_linear(const Tensor& x, const Tensor& w, const Tensor& bias) {
  const bool records = is_grad_enabled();
  return apply_composed(std::make_shared<const Float8Linear>(), present({x, w, bias}), [&] {
    const Quantized a{x, Float8::e4m3, records && w.requires_grad()};
    const Quantized b{w, Float8::e4m3, records && x.requires_grad()};
    const Tensor y = apply_one(Float8Product{Float8::e4m3, x.dtype(), x.dtype(), bias.defined()},
                               present({a.plain, b.plain, a.scale, b.scale, bias.defined() ? packed(bias) : bias}));
    return present({y, a.scale, b.scale, a.transposed, b.transposed});
  });
}

}  // namespace autograd::detail
