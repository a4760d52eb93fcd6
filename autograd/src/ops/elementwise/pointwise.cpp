#include "ops/elementwise/pointwise.hpp"

#include <algorithm>

#include "core/modes.hpp"
#include "device/launch.hpp"
#include "kernels/pointwise.hpp"
#include "ops/elementwise/merged_dims.hpp"

namespace autograd::detail {
namespace {

int category(DType dtype) { return is_floating_point(dtype) ? 2 : dtype == boolean ? 0 : 1; }

/// Tensors with dimensions outrank 0-D tensors, which outrank numbers. A lower rank counts only if it is of a higher
/// category, so that halving a float16 tensor gives float16.
DType result_type(std::span<const Operand> operands) {
  std::array<std::optional<DType>, 3> by_rank;
  for (const Operand& operand : operands) {
    const DType dtype = operand.scalar() ? operand.scalar()->dtype() : operand.tensor().dtype();
    auto& slot = by_rank[operand.scalar() ? 2 : operand.tensor().dim() == 0 ? 1 : 0];
    slot = promote_types(slot.value_or(dtype), dtype);
  }
  std::optional<DType> result;
  for (const auto& dtype : by_rank) {
    if (dtype && (!result || category(*dtype) > category(*result))) result = dtype;
  }
  return *result;
}

bool gives_boolean(Function function) { return kernels::info(function).family == kernels::Family::predicate; }

/// Whether operand `k` is rounded to the type of the others first. Where the result jumps, digits that they lack would
/// decide it: a half tensor of 0.1 equals 0.1, and leaves no remainder by it.
bool is_rounded_first(Function function, std::size_t k) {
  return gives_boolean(function) || function == Function::remainder || (function == Function::floor_divide && k == 0);
}

Scalar round_to(DType dtype, Scalar value) {
  kernels::dispatch_real(kernel_type(dtype),
                         [&]<class T>(T) { value = kernels::convert<double>(kernels::convert<T>(value.real())); });
  return value;
}

/// The result lies in memory like the first input that has all of its elements.
Layout result_layout(Shape shape, DType dtype, const Tensors& inputs) {
  const Device device = inputs[0].device();
  for (const Tensor& input : inputs) {
    const Layout& layout = layout_of(input);
    if (layout.shape != shape || layout.is_expanded()) continue;
    if (layout.is_row_major()) return {std::move(shape), layout.strides, 0, dtype, device};
    return dense(std::move(shape), layout.order(), dtype, device);
  }
  return dense(std::move(shape), dtype, device);
}

}  // namespace

bool Pointwise::operator==(const Pointwise& other) const {
  const auto is_given = [](const std::optional<Scalar>& constant) { return constant.has_value(); };
  return function == other.function && compute == other.compute && in_place == other.in_place &&
         std::ranges::equal(constants, other.constants, {}, is_given, is_given);
}

void Pointwise::add_numbers(std::vector<std::int64_t>& numbers) const {
  for (const std::optional<Scalar>& constant : constants) {
    if (constant) numbers.push_back(bits_of(*constant, compute));
  }
}

std::string_view Pointwise::name() const { return kernels::info(function).name; }

std::vector<Result> Pointwise::infer(TensorSpan inputs) const {
  std::vector<Result> results;
  results.push_back(in_place ? Result::in_place(inputs.size() - 1) : Result{result});
  return results;
}

void Pointwise::run(TensorSpan inputs, TensorSpan outputs) const {
  const Layout& output = layout_of(outputs[0]);
  if (output.numel() == 0) return;
  kernels::Pointwise call{.function = function, .compute = kernel_type(compute), .rank = 0};
  call.output = {data_of(outputs[0]), kernel_type(output.dtype)};

  const int arity = kernels::info(function).arity;
  std::array<const Layout*, 3> layouts{};
  for (int k = 0, next = 0; k < arity; ++k) {
    if (constants[k]) {
      call.inputs[k] = {.real = constants[k]->real(), .integer = compute == int64 ? constants[k]->integer() : 0};
    } else {
      layouts[k] = &layout_of(inputs[next]);
      call.inputs[k] = {data_of(inputs[next++]), kernel_type(layouts[k]->dtype)};
    }
  }

  for_each_merged_dim(output, std::span{layouts}.first(arity), [&](std::int64_t size, std::int64_t d) {
    require(call.rank < kernels::Pointwise::max_rank, name(),
            "shape {} has more than {} dimensions that cannot be merged in memory", output.shape,
            kernels::Pointwise::max_rank);
    call.sizes[call.rank] = size;
    call.output.strides[call.rank] = output.strides[d];
    for (int k = 0; k < arity; ++k) call.inputs[k].strides[call.rank] = broadcast_stride(layouts[k], output, d);
    ++call.rank;
  });
  if (call.rank == 0) call.sizes[call.rank++] = 1;
  launch(output.device, call);
}

Pointwise describe(Function function, std::span<const Operand> operands, Tensors& inputs) {
  const kernels::FunctionInfo info = kernels::info(function);
  Shape shape;
  inputs.reserve(operands.size() + 1);
  for (const Operand& operand : operands) {
    if (operand.scalar()) continue;
    require(operand.tensor().defined(), info.name,
            "a tensor is undefined; it may be a gradient that backward has not yet made");
    inputs.push_back(operand.tensor());
    if (shape != operand.tensor().shape()) shape = broadcast(info.name, shape, operand.tensor().shape());
  }
  require(!inputs.empty(), info.name, "expected at least one tensor, got only numbers");

  DType dtype = result_type(function == Function::where ? operands.subspan(1) : operands);
  if (!info.takes_integers() && !is_floating_point(dtype)) dtype = float32;
  if (info.family == kernels::Family::wide || info.family == kernels::Family::power) {
    dtype = widened_by_autocast(dtype, inputs[0].device());
  }
  require(dtype != boolean || (function != Function::neg && function != Function::sub), info.name,
          "expected numbers, got bool; use logical_not or !=");

  Pointwise op;
  op.function = function;
  op.compute = compute_type(dtype);
  op.result = result_layout(std::move(shape), gives_boolean(function) ? boolean : dtype, inputs);
  for (std::size_t k = 0, next = 0; k < operands.size(); ++k) {
    const bool rounds = is_half(dtype) && is_rounded_first(function, k);
    if (const std::optional<Scalar>& number = operands[k].scalar()) {
      op.constants[k] = rounds ? round_to(dtype, *number) : *number;
    } else if (Tensor& input = inputs[next++]; rounds && input.dim() == 0) {
      input = input.to(dtype);
    }
  }
  return op;
}

Tensor pointwise(Function function, std::span<const Operand> operands) {
  Tensors inputs;
  Pointwise op = describe(function, operands, inputs);
  return apply_one(std::move(op), inputs);
}

}  // namespace autograd::detail
