#include <cmath>

#include "helpers.hpp"

DEVICE_TEST_CASE("sorting is stable, and puts NaN after infinity", "[indexing]") {
  const Tensor x = pytorch().at("orders/x").to(device);
  for (const ag::DType dtype : {ag::float32, ag::bfloat16, ag::float64}) {
    CHECK(integers(x.to(dtype).argsort()) == integers(pytorch().at("orders/ascending")));
    CHECK(integers(x.to(dtype).t().argsort({0, true}).t()) == integers(pytorch().at("orders/descending")));
  }
  const auto [values, indices] = ag::tensor({INT64_MAX, INT64_MIN, INT64_MAX - 1}, {.device = device}).topk(2);
  CHECK(integers(values) == Integers{INT64_MAX, INT64_MAX - 1});
  CHECK(integers(indices) == Integers{0, 2});
  CHECK(x.topk(0).values.shape() == Shape{3, 0});
  CHECK(x.narrow(1, 0, 0).sort().indices.shape() == Shape{3, 0});
  CHECK(x[2][0].sort().indices.item<int>() == 0);
}

DEVICE_TEST_CASE("max and min along a dimension give the first winner the whole gradient", "[indexing]") {
  const Tensor x = ag::tensor({1.0, 5.0, 5.0, 0.0, 0.0, 2.0}, {.device = device}).view({2, 3}).requires_grad_();
  const auto [values, indices] = x.max(1);
  CHECK(integers(indices) == Integers{1, 2});
  (values + (2 * x.min(1).values)).sum().backward();
  CHECK(reals(x.grad()) == Reals{2, 1, 0, 2, 0, 1});

  const Tensor images = ag::randn({2, 5, 3, 4}, {.device = device}).contiguous(ag::MemoryFormat::channels_last);
  for (const std::int64_t dim : {0, 1, 2, 3}) {
    const Tensor leaf = images.detach().requires_grad_();
    const auto [most, places] = leaf.max(dim, {.keepdim = true});
    CHECK(reals(most) == reals(images.gather(dim, places)));
    most.backward(most.detach());
    CHECK(reals(leaf.grad()) == reals(zeros_like(images).scatter(dim, places, most.detach())));
  }
}

DEVICE_TEST_CASE("searchsorted counts smaller, or smaller and equal, elements", "[indexing]") {
  const Tensor sorted = ag::tensor({1, 3, 3, 7, 2, 4, 6, 8}, {.device = device}).view({2, 4});
  const Tensor values = ag::tensor({3.0, 0.5, 9.0, 6.0}, {.device = device}).view({2, 2});
  CHECK(integers(searchsorted(sorted, values)) == Integers{1, 0, 4, 2});
  CHECK(integers(searchsorted(sorted, values, {.right = true})) == Integers{3, 0, 4, 3});
  CHECK(integers(searchsorted(sorted[0], values)) == Integers{1, 0, 4, 3});
  CHECK_REFUSED(searchsorted(sorted, values[0]), "searchsorted: expected 1-D boundaries");
}

DEVICE_TEST_CASE("scattering works in every type, and the last of equal indices stays", "[indexing]") {
  const Tensor index = ag::tensor({2, 0, 2, 2}, {ag::int32, device});
  for (const ag::DType dtype : {ag::uint8, ag::int32, ag::int64, ag::float16, ag::bfloat16, ag::float32, ag::float64}) {
    const Tensor source = ag::arange(1, 5, {dtype, device});
    const Tensor table = ag::ones({3}, {dtype, device});
    CHECK(integers(table.scatter(0, index, source)) == Integers{2, 1, 4});
    CHECK(integers(table.scatter_add(0, index, source)) == Integers{3, 1, 9});
    CHECK(integers(source.gather(0, index)) == Integers{3, 1, 3, 3});
  }
  CHECK(integers(ag::zeros({3}, {ag::boolean, device}).scatter_(0, index, true)) == Integers{1, 0, 1});
  const Tensor many = ag::zeros({1000}, {ag::int64, device});
  const Tensor total = ag::zeros({1}, {ag::bfloat16, device});
  CHECK(total.index_add(0, many, ones_like(many, {ag::bfloat16})).item<int>() == 1000);
}

DEVICE_TEST_CASE("indexed changes in place reach views, overlap safely and count as changes", "[indexing]") {
  const ag::TensorOptions here{.device = device};
  const Tensor table = ag::arange(6.0, here).view({2, 3});
  const Tensor swap = ag::tensor({1, 0}, here);
  const Tensor product = (table * ag::ones({}, {.device = device, .requires_grad = true})).sum();
  table.index_copy_(0, swap, table);
  CHECK(reals(table) == Reals{3, 4, 5, 0, 1, 2});
  table.select(1, 2).index_add_(0, swap, ag::tensor({10.0, 20.0}, here));
  table[0].scatter_add_(0, swap, ag::tensor({1.0, -1.0}, here));
  CHECK(reals(table) == Reals{2, 5, 25, 0, 1, 12});
  CHECK_REFUSED(product.backward(), "has since been changed in place");
  CHECK_REFUSED(table.requires_grad_().scatter_(0, swap.view({2, 1}), 0), "scatter_: a leaf that requires grad");
}

DEVICE_TEST_CASE("a compiled step writes a cache at a position that lives on the device", "[indexing]") {
  const Tensor cache = ag::zeros({2, 3}, {.device = device});
  const Tensor position = ag::zeros({1}, {ag::int64, device});
  auto append = ag::compile([&](const Tensor& column) {
    cache.index_copy_(1, position, column * 2);
    position += 1;
  });
  for (const double value : {1, 2, 3}) append(ag::full({2, 1}, value, {.device = device}));
  CHECK(reals(cache) == Reals{2, 4, 6, 2, 4, 6});
}

DEVICE_TEST_CASE("indexing names itself and what it cannot take", "[indexing]") {
  const Tensor x = ag::zeros({2, 3}, {.device = device});
  const Tensor index = ag::tensor({0, 3}, {.device = device});
  const Tensor column = index.view({2, 1});
  CHECK_REFUSED(reals(x.gather(1, column)), "gather: index 3 is out of range [0, 3)");
  CHECK_REFUSED(reals(x.scatter_add(1, -column, x)), "scatter_add: index -3 is out of range [0, 3)");
  CHECK_REFUSED(reals(x.index_copy(0, index, x)), "index_copy: index 3 is out of range [0, 2)");
  CHECK_REFUSED(x.gather(1, x), "gather: expected an int64 or int32 index, got float32");
  CHECK_REFUSED(x.gather(1, index), "gather: expected an index of the rank of shape [2, 3]");
  CHECK_REFUSED(x.t().gather(0, column.expand({2, 3})), "no larger outside dimension 0, got [2, 3]");
  CHECK_REFUSED(x.scatter(1, column, x[0]), "scatter: expected a source of shape [2, 1] or larger, got [3]");
  CHECK_REFUSED(x.index_add(1, index, x), "index_add: expected a source of shape [2, 2], got [2, 3]");
  CHECK_REFUSED(x.index_add(0, index, x.to(ag::float64)), "index_add: expected a source of type float32, got float64");
  CHECK(x.sum().item<int>() == 0);
}

DEVICE_TEST_CASE("a cat of many parts puts each in its place, however they lie", "[indexing]") {
  for (const ag::MemoryFormat format : {ag::MemoryFormat::contiguous, ag::MemoryFormat::channels_last}) {
    for (std::int64_t dim = 0; dim < 4; ++dim) {
      std::vector<Tensor> parts;
      for (const std::int64_t length : {8, 16, 0, 8, 24, 3, 5, 8, 8, 40, 8}) {
        Shape shape{3, 8, 5, 4};
        shape[dim] = length;
        const Tensor part = ag::randn(shape, {parts.size() == 7 ? ag::float16 : ag::float32, device});
        parts.push_back(parts.size() == 3 ? part.transpose(0, 2).contiguous().transpose(0, 2)
                                          : part.contiguous(format));
      }
      const Tensor whole = ag::cat(parts, dim);
      for (std::int64_t start = 0; const Tensor& part : parts) {
        CHECK(equal(whole.narrow(dim, start, part.size(dim)), part.to(ag::float32)));
        start += part.size(dim);
      }
    }
  }
}
