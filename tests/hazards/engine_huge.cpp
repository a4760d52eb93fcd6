// The kernels of compiled steps and of sequences on more than 2^31 elements. The CPU runs the same checks on a few
// samples. tests/autograd has those of the other kernels, under the tag [huge].

#include <functional>
#include <string>

#include "compile/rewrites.hpp"
#include "ops/image/space_to_depth.hpp"

namespace {

/// Enough copies of a sample to pass 2^31 elements, on a GPU. No sample's size is a power of two, so an index that
/// wraps around lands in another place of another copy.
std::int64_t copies_of(const Tensor& sample) {
  return sample.device().is_cpu() ? 5 : ((1LL << 31) / sample.numel()) + 2;
}

Tensor repeated(const Tensor& sample, std::int64_t copies) {
  Shape shape = sample.shape();
  shape[0] = copies;
  return sample.expand(shape).contiguous(sample.dim() == 4 ? ag::MemoryFormat::channels_last
                                                           : ag::MemoryFormat::contiguous);
}

/// Checks that the last of many copies of a sample gets the result and gradient of the last of two, in a compiled step
/// whose trace holds `op`.
void check_last_copy(const std::string& op, const Tensor& sample,
                     const std::function<Tensor(const Tensor&)>& function) {
  INFO(op);
  const auto last_of = [&](std::int64_t copies) {
    auto step = ag::compile([&](const Tensor& x) {
      const Tensor y = function(x.requires_grad_());
      const Tensor dx = ag::grad({y}, {x}, {.grad_outputs = {ones_like(y)}})[0];
      return Tensors{y[-1].clone(), dx[-1].clone()};
    });
    const Tensors results = step(repeated(sample, copies));
    CHECK_THAT(step.trace(), ContainsSubstring(op));
    return results;
  };
  const Tensors expected = last_of(2);
  const Tensors actual = last_of(copies_of(sample));
  for (std::size_t i = 0; i < expected.size(); ++i) {
    CHECK(expected[i].abs().max().item<double>() > 0.1);
    CHECK(error_between(actual[i], expected[i]) <= 0x1p-7);
  }
  ag::cuda::empty_cache();
}

}  // namespace

DEVICE_TEST_CASE("generated kernels reach the last of more than 2^31 elements", "[huge]") {
  ag::manual_seed(0);
  const Tensor row = ag::randn({1000}, {ag::bfloat16, device});
  check_last_copy("fused[", ag::randn({1, 1000}, {ag::bfloat16, device}),
                  [&](const Tensor& x) { return ((x * row) + 1).tanh(); });
}

DEVICE_TEST_CASE("fused batch norm reaches the last of more than 2^31 elements", "[huge]") {
  ag::manual_seed(1);
  // A result at ReLU's corner has no gradient on either side of it, once it is squared.
  check_last_copy("fused[mean deviation]", ag::randn({1, 72, 10, 10}, {ag::bfloat16, device}),
                  [](const Tensor& x) { return batch_norm(x, {}, {}, {.training = true}).relu().square(); });
}

DEVICE_TEST_CASE("the fused loss and CTC reach the last of more than 2^31 elements", "[huge]") {
  ag::manual_seed(2);
  const auto all = [&](const Shape& shape, int value) { return ag::full(shape, value, {ag::int64, device}); };
  check_last_copy("cross_entropy_with_gradient", ag::randn({1, 4100}, {ag::bfloat16, device}), [&](const Tensor& x) {
    return cross_entropy(x, all({x.size(0)}, 4099), {.reduction = ag::Reduction::none});
  });
  check_last_copy("ctc", ag::randn({1, 3, 5000}, {ag::bfloat16, device}).log_softmax(2), [&](const Tensor& x) {
    const std::int64_t batch = x.size(0);
    return ctc_loss(x.transpose(0, 1), all({batch, 1}, 4999), all({batch}, 3), all({batch}, 1),
                    {.reduction = ag::Reduction::none});
  });
}

DEVICE_TEST_CASE("embeddings and ImageTransform reach the last of more than 2^31 elements", "[huge]") {
  ag::manual_seed(3);
  {
    const Tensor table = ag::randn({2, 1000}, {ag::float32, device, true});
    const Tensor ids = ag::zeros({copies_of(table[0])}, {ag::int64, device});
    ids[-1].fill_(1);
    const Tensor y = embedding(ids, table, {.padding_idx = 0});
    y.backward(y.detach());
    CHECK(equal(y[-1], table[1]));
    CHECK(equal(table.grad()[1], table[1]));
  }
  const Tensor picture = ag::randint(256, {1, 3, 30, 30}, {ag::uint8, device});
  const ag::data::ImageTransform transform{.mean = {0.1, 0.2, 0.3}, .dtype = ag::bfloat16};
  CHECK(equal(transform(repeated(picture, copies_of(picture)))[-1], transform(picture)[0]));
  ag::cuda::empty_cache();
}

DEVICE_TEST_CASE("widening few channels reaches the last of more than 2^31 elements", "[huge]") {
  ag::manual_seed(4);
  const auto widened = [&](const Tensor& x) {
    ag::detail::SpaceToDepth op;
    op.block = {2, 2};
    op.result = ag::detail::dense({x.size(0), 16, 15, 15}, ag::bfloat16, device, ag::MemoryFormat::channels_last);
    return ag::detail::apply_one(op, {x});
  };
  const Tensor last = ag::randn({1, 3, 30, 30}, {ag::bfloat16, device});
  {
    const Tensor images = repeated(zeros_like(last), copies_of(last));
    images[-1].copy_(last[0]);
    CHECK(widened(last).abs().max().item<double>() > 1);
    CHECK(equal(widened(images)[-1], widened(last)[0]));
  }
  ag::cuda::empty_cache();
}
