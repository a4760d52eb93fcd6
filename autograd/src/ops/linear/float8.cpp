// Each matrix is scaled by its own largest magnitude, so no value overflows and there is no state to keep.
#include "ops/linear/float8.hpp"

#include "autograd/math.hpp"
#include "autograd/modes.hpp"
#include "core/optional_operands.hpp"
#include "device/calls.hpp"
#include "device/launch.hpp"
#include "ops/elementwise/copy.hpp"

namespace autograd::detail {
namespace {

using kernels::Float8;

/// (x, the peaks of its columns) -> (scale, bytes, [transposed bytes])
struct Quantize final : Op {
  Quantize(Float8 chosen, bool both) : format(chosen), transposes(both) {}
  Float8 format;
  bool transposes;

  bool operator==(const Quantize&) const = default;
  [[nodiscard]] std::string_view name() const override { return "to_float8"; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    const Tensor& x = inputs[0];
    std::vector<Result> results{{dense({}, float32, x.device())}, {dense(x.shape(), uint8, x.device())}};
    if (transposes) results.push_back({dense({x.size(1), x.size(0)}, uint8, x.device())});
    return results;
  }

  void run(TensorSpan in, TensorSpan out) const override {
    launch(in[0].device(),
           kernels::Quantize{kernel_type(in[0].dtype()), format, in[0].size(0), in[0].size(1), data_of(in[0]),
                             data_of<float>(in[1]), data_of<float>(out[0]), data_of<std::uint8_t>(out[1]),
                             transposes ? data_of<std::uint8_t>(out[2]) : nullptr});
  }
};

struct Quantized {
  Quantized(const Tensor& matrix, Float8 format, bool transposes) {
    const Tensor x = packed(matrix.detach());
    const Tensors results = apply_all(Quantize{format, transposes}, {x, x.abs().to(float32).amax(0)});
    scale = results[0];
    plain = results[1];
    transposed = results.back();
  }

  Tensor scale;
  Tensor plain;
  Tensor transposed;  ///< Or `plain` again.
};

/// (a, b, a's scale, b's scale, [bias]) -> a b' + bias. The layer's own product also takes (a', b', x, w), the last two
/// being what the gradients are of.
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
                                      {true, k}, 16, result_type != dtype, has_bias,      false, false,
                                      format};
    launch(in[0].device(), MatmulCall{.problem = problem,
                                      .a = data_of(in[0]),
                                      .b = data_of(in[1]),
                                      .c = data_of(out[0]),
                                      .bias = has_bias ? data_of(in[4]) : nullptr,
                                      .a_scale = data_of<float>(in[2]),
                                      .b_scale = data_of<float>(in[3])});
  }

  [[nodiscard]] Tensors save(TensorSpan in, TensorSpan /*outputs*/, const std::vector<bool>& needs) const override {
    const std::size_t w = in.size() - 1;
    return {needs[w] ? in[w - 3] : Tensor{}, needs[w - 1] ? in[w - 2] : Tensor{}, in[2], in[3]};
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    require<Error>(!is_grad_enabled(), "linear", "a layer in FP8 has no second derivative");
    const std::size_t w = context.inputs.size() - 1;
    const TensorSpan saved = context.saved;
    const Quantized dy{context.grad(), Float8::e5m2, context.needs[w]};
    Tensors grads(w + 1);
    if (has_bias && context.needs[4]) grads[4] = context.grad().sum(0);
    if (context.needs[w]) {
      const Float8Product op{Float8::e5m2, dtype, context.inputs[w].dtype == dtype ? dtype : float32, false};
      grads[w] = apply_one(op, {dy.transposed, saved[0], dy.scale, saved[2]});
    }
    if (context.needs[w - 1])
      grads[w - 1] =
          apply_one(Float8Product{Float8::e5m2, dtype, dtype, false}, {dy.plain, saved[1], dy.scale, saved[3]});
    return grads;
  }
};

}  // namespace

Tensor float8_linear(const Tensor& x, const Tensor& w, const Tensor& bias) {
  const Quantized a{x, Float8::e4m3, is_grad_enabled() && w.requires_grad()};
  const Quantized b{w, Float8::e4m3, is_grad_enabled() && x.requires_grad()};
  return apply_one(Float8Product{Float8::e4m3, x.dtype(), x.dtype(), bias.defined()},
                   present({a.plain, b.plain, a.scale, b.scale, bias.defined() ? packed(bias) : bias, a.transposed,
                            b.transposed, x, w}));
}

}  // namespace autograd::detail
