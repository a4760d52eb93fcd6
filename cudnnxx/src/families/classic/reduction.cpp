#include <fmt/ranges.h>

#include <algorithm>

#include <cudnnxx/operations/reduction.hpp>

#include "families/classic/arithmetic.hpp"

namespace cudnnxx::detail {

using namespace operations;  // NOLINT(google-build-using-namespace): the vocabulary of every family

namespace {

constexpr std::array<Choice<cudnnReduceTensorOp_t>, 9> ops{{
    {"sum", CUDNN_REDUCE_TENSOR_ADD},
    {"mean", CUDNN_REDUCE_TENSOR_AVG},
    {"product", CUDNN_REDUCE_TENSOR_MUL},
    {"product of nonzeros", CUDNN_REDUCE_TENSOR_MUL_NO_ZEROS},
    {"min", CUDNN_REDUCE_TENSOR_MIN},
    {"max", CUDNN_REDUCE_TENSOR_MAX},
    {"largest magnitude", CUDNN_REDUCE_TENSOR_AMAX},
    {"1-norm", CUDNN_REDUCE_TENSOR_NORM1},
    {"2-norm", CUDNN_REDUCE_TENSOR_NORM2},
}};

enum : std::size_t { x, y, indices };

/// Whether each result comes from one value. cuDNN refuses that, though a batch of one is enough to cause it.
bool is_trivial(const Reduction& reduction) {
  return reduction.output().count() == reduction.input.count() &&
         reduction.options.op != ReductionOp::product_of_nonzeros;
}

/// Each result is x or its magnitude, found at index 0.
Kernel trivial_kernel(const Reduction& reduction, std::size_t index_bytes) {
  using enum ReductionOp;
  const ReductionOp op = reduction.options.op;
  const double sign = op == abs_max || op == norm1 || op == norm2 ? -1 : 1;
  const Kernel larger = elementwise_kernel(CUDNN_OP_TENSOR_MAX, reduction.input.type(), {x}, {x, sign}, y);
  return {.call = [call = larger.call, index_bytes](const Arguments& a) {
    if (index_bytes > 0) zero(a, indices, index_bytes);
    return call(a);
  }};
}

Kernel kernel_for(const Reduction& reduction, bool indexed) {
  const std::size_t index_bytes = indexed ? reduction.output().count() * sizeof(std::int32_t) : 0;
  if (is_trivial(reduction)) return trivial_kernel(reduction, index_bytes);

  const auto native = create(cudnnCreateReduceTensorDescriptor, cudnnDestroyReduceTensorDescriptor);
  check(cudnnSetReduceTensorDescriptor(native.get(), entry(ops, reduction.options.op).native,
                                       compute_type(reduction.input.type()), CUDNN_PROPAGATE_NAN,
                                       indexed ? CUDNN_REDUCE_TENSOR_FLATTENED_INDICES : CUDNN_REDUCE_TENSOR_NO_INDICES,
                                       CUDNN_32BIT_INDICES),
        "describing a reduction");
  const auto call = [native, index_bytes](const Arguments& a) {
    return cudnnReduceTensor(a.handle, native.get(), index_bytes > 0 ? a.data[indices] : nullptr, index_bytes,
                             a.workspace, a.workspace_size, a.alpha, a.tensor[x], a.data[x], a.beta, a.tensor[y],
                             a.data[y]);
  };
  const auto size_workspace = [native](const Arguments& a, std::size_t* bytes) {
    return cudnnGetReductionWorkspaceSize(a.handle, native.get(), a.tensor[x], a.tensor[y], bytes);
  };
  return {.call = call, .size_workspace = size_workspace};
}

Formula formula_for(const Reduction& reduction) {
  using enum ReductionOp;
  const ReductionOp op = reduction.options.op;
  if (op == product || op == product_of_nonzeros) return nullptr;
  return [op](const std::vector<Term>& operands) {
    using generator::arithmetic, generator::Fold, generator::volume;
    const Term values = arithmetic(op == norm2                    ? "a * a"
                                   : op == abs_max || op == norm1 ? "fabs(a)"
                                                                  : "a",
                                   {operands[x]});
    const Fold fold = op == min ? Fold::min : op == max || op == abs_max ? Fold::max : Fold::sum;
    Term result = reduce(fold, values, operands[y]->dims);
    if (op == mean) return result / (static_cast<double>(volume(values->dims)) / volume(result->dims));
    return op == norm2 ? arithmetic("sqrt(a)", {result}) : result;
  };
}

}  // namespace

void Reduction::validate() const {
  entry(ops, options.op);
  for (const int axis : options.axes) {
    require(axis >= 0 && axis < input.rank() && std::ranges::count(options.axes, axis) == 1,
            "a reduction's axes must be from 0 to {} and differ, but they are {}", input.rank() - 1, options.axes);
  }
}

Layout Reduction::output() const {
  std::vector dims = dims_of(input);
  if (options.axes.empty()) std::ranges::fill(dims, 1);
  for (const int axis : options.axes) dims[axis] = 1;
  const Layout result = packed(input.type(), output_order(input), dims);
  if (input.order() != Order::strided) return result;
  return {input.type(), dims, result.strides(), Alignment{}};
}

std::string Reduction::to_string() const {
  return fmt::format("{} of {} to {}", entry(ops, options.op).name, input.to_string(), output().dims());
}

SharedPlan Reduction::plan(HandleView handle, const Policy& policy, Blending blend) const {
  return operations::plan(handle,
                          {.description = to_string(),
                           .slots = unary_slots(Pass::forward, input, output()),
                           .kernels = {kernel_for(*this, false)},
                           .blend = blend,
                           .kernels_blend = !is_trivial(*this),
                           .formula = formula_for(*this)},
                          policy);
}

SharedPlan Reduction::plan_with_indices(HandleView handle, const Policy& policy) const {
  using enum ReductionOp;
  require(options.op == min || options.op == max || options.op == abs_max,
          "only min, max and abs_max have indices, but this is the {}", to_string());
  const Layout result = output();
  return operations::plan(handle,
                          {.description = to_string() + " with indices",
                           .slots = {{"x", input},
                                     {"y", result, Use::write},
                                     {"indices", row(result.count(), CUDNN_DATA_INT32), Use::write}},
                           .kernels = {kernel_for(*this, true)}},
                          policy);
}

SharedPlan plan_bias_gradient(HandleView handle, const Layout& dy, const Policy& policy, Blending blend) {
  Reduction sum{dy, {.axes = {0}}};
  for (int axis = 2; axis < dy.rank(); ++axis) sum.options.axes.push_back(axis);
  const auto dedicated = [](const Arguments& a) {
    return cudnnConvolutionBackwardBias(a.handle, a.alpha, a.tensor[x], a.data[x], a.beta, a.tensor[y], a.data[y]);
  };
  return plan(handle,
              {.description = "bias gradient of " + dy.to_string(),
               .slots = {{"dy", dy}, {"dbias", sum.output(), Use::write}},
               .kernels = {kernel_for(sum, false), {.name = "bias", .call = dedicated}},
               .blend = blend,
               .kernels_blend = !is_trivial(sum),
               .formula = formula_for(sum)},
              policy);
}

}  // namespace cudnnxx::detail
