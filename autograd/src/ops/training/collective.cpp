#include "ops/training/collective.hpp"

#include "device/launch.hpp"
#include "kernels/gradients.hpp"

namespace autograd::detail {

std::string_view Collective::name() const {
  switch (exchange.kind) {
    case Exchange::Kind::broadcast: return "broadcast";
    case Exchange::Kind::all_gather: return "all_gather";
    default: return "all_reduce";
  }
}

std::vector<Result> Collective::infer(TensorSpan inputs) const {
  if (exchange.kind != Exchange::Kind::all_gather) return {Result::in_place(0), Result::in_place(1)};
  Shape shape = inputs[0].shape();
  shape.insert(shape.begin(), ranks);
  return {Result::auxiliary(dense(std::move(shape), inputs[0].dtype(), inputs[0].device())), Result::in_place(1)};
}

void Collective::run(TensorSpan inputs, TensorSpan outputs) const {
  Exchange call = exchange;
  call.dtype = inputs[0].dtype();
  call.count = inputs[0].numel();
  call.data = data_of(inputs[0]);
  call.gathered = data_of(outputs[0]);
  if (call.count > 0) transport->run(call);
}

void FillBucket::run(TensorSpan inputs, TensorSpan outputs) const {
  const std::int64_t size = element_size(bucket.dtype);
  std::vector<kernels::CopyMany::Array> arrays;
  auto* target = data_of<std::byte>(outputs[0]);
  auto next = inputs.begin();
  for (const Part& part : parts) {
    kernels::CopyMany::Array& array = arrays.emplace_back(kernels::CopyMany::Array{target, part.length * size});
    target += array.count;
    if (!part.has_gradient) continue;
    array.source = data_of<std::byte>(*next);
    array.copied = next++->numel() * size;
  }
  launch(bucket.device, kernels::CopyMany{arrays});
}

}  // namespace autograd::detail
