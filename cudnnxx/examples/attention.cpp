// Causal self-attention and its gradients, straight from and to the one buffer of a fused QKV projection.
#include <fmt/format.h>

#include <algorithm>
#include <cudnnxx/cudnnxx.hpp>

namespace cx = cudnnxx;

int main() {
  using T = cx::bfloat16;
  cx::Stream stream;
  cx::Handle handle{stream};

  const auto qkv = cx::packed_qkv<T>({.batch = 16, .heads = 12, .length = 1024, .head_size = 64});
  const cx::AttentionDescriptor attention{qkv.q, qkv.k, qkv.v, {.causal = cx::Causal::top_left}};

  const auto training = cx::plan_training(handle, attention);
  const auto backward = cx::plan_backward(handle, attention);
  cx::Workspace workspace{std::max(training.workspace_size(), backward.workspace_size()), stream};

  const auto q = cx::DeviceBuffer<T>::zeros(qkv.size, stream);
  const auto k = q.span().subspan(qkv.k_offset);
  const auto v = q.span().subspan(qkv.v_offset);
  cx::DeviceBuffer<T> y{attention.output().size(), stream};
  cx::DeviceBuffer<float> saved{attention.log_sum_exp().size(), stream};
  training(handle, {.q = q, .k = k, .v = v, .y = y, .log_sum_exp = saved}, workspace);

  const auto dy = cx::DeviceBuffer<T>::zeros(y.size(), stream);
  cx::DeviceBuffer<T> dq{qkv.size, stream};
  const auto dk = dq.span().subspan(qkv.k_offset);
  const auto dv = dq.span().subspan(qkv.v_offset);
  backward(handle, {.q = q, .k = k, .v = v, .y = y, .log_sum_exp = saved, .dy = dy, .dq = dq, .dk = dk, .dv = dv},
           workspace);
  stream.synchronize();

  fmt::print("{}\n  training by {}\n  backward by {}\n", attention, training, backward);
}
