#include <autograd/data/image_transform.hpp>
#include <set>

#include "helpers.hpp"

using ag::data::ImageTransform;

DEVICE_TEST_CASE("ImageTransform normalises pictures of any layout, into any real type", "[data]") {
  const Tensor planar = ag::randint(256, {5, 3, 7, 9}, {ag::uint8}).to(device);
  const Tensor mean = ag::tensor({0.5, 0.4, 0.1}).view({3, 1, 1});
  for (const Tensor& images : {planar, planar.contiguous(ag::MemoryFormat::channels_last), planar.narrow(3, 1, 1),
                               planar.narrow(1, 1, 1).expand({-1, 3, -1, -1}), planar.narrow(0, 0, 0)}) {
    for (const ag::DType dtype : {ag::float32, ag::float64, ag::bfloat16, ag::float16}) {
      CAPTURE(images.strides(), to_string(dtype));
      const Tensor result = ImageTransform{.mean = {0.5, 0.4, 0.1}, .std = {0.25}, .dtype = dtype}(images);
      CHECK(result.dtype() == dtype);
      CHECK(result.is_contiguous(ag::MemoryFormat::channels_last));
      CHECK(error_between(result, (images.cpu() / 255 - mean) / 0.25) < (element_size(dtype) == 2 ? 4e-3 : 1e-6));
    }
  }
}

DEVICE_TEST_CASE("every crop and mirror of the padded picture comes, and nothing else", "[data]") {
  const Tensor picture = (ag::arange(12) + 1).view({1, 3, 4});
  const Tensor padded = ag::zeros({1, 5, 6});
  padded.narrow(1, 1, 3).narrow(2, 1, 4).copy_(picture);
  std::set<Integers> possible;
  for (int top = 0; top < 3; ++top) {
    for (int left = 0; left < 2; ++left) {
      const Tensor crop = padded.narrow(1, top, 3).narrow(2, left, 5);
      possible.insert({integers(crop), integers(crop.flip(2))});
    }
  }

  ag::manual_seed(0);
  const ImageTransform transform{.padding = 1, .random_crop = {{3, 5}}, .random_flip = true, .std = {1.0 / 255}};
  auto compiled = ag::compile(transform);
  const Tensor images = picture.to(ag::uint8).to(device).expand({10, -1, -1, -1});
  std::set<Integers> seen;
  for (int call = 0; call < 20; ++call) {
    for (const Tensor& crop : compiled(images).cpu().split(1)) seen.insert(integers(crop));
  }
  CHECK(seen == possible);
}

TEST_CASE("a seed gives a large batch the same crops on both devices", "[data][gpu]") {
  NEEDS_GPU();
  const Tensor images = ag::randint(256, {33, 3, 70, 67}, {ag::uint8});
  const auto on = [&](ag::Device device) {
    ag::manual_seed(3);
    return ImageTransform{
        .padding = 4, .random_crop = {{65, 63}}, .random_flip = true, .mean = {0.1, 0.2, 0.3}}(images.to(device));
  };
  CHECK(error_between(on(ag::Device::cuda()), on(ag::Device::cpu())) < 1e-6);
}

TEST_CASE("ImageTransform says what it cannot take", "[data]") {
  const Tensor images = ag::zeros({2, 3, 4, 5}, {ag::uint8});
  CHECK_REFUSED(ImageTransform{}(images.to(ag::float32)),
                "expected uint8 pictures (N, C, H, W) of at most 4 channels, got float32");
  CHECK_REFUSED(ImageTransform{}(images.permute({0, 3, 1, 2})), "got uint8 [2, 5, 3, 4]");
  CHECK_REFUSED((ImageTransform{.random_crop = 5}(images)), "cannot take 5x5 from pictures that are 4x5");
  CHECK_REFUSED((ImageTransform{.mean = {0, 0}}(images)), "expected 1 or 3 values of mean");
  CHECK_REFUSED((ImageTransform{.std = {0}}(images)), "a std above 0");
  CHECK_REFUSED((ImageTransform{.padding = -1}(images)), "expected a padding from 0");
  CHECK_REFUSED((ImageTransform{.dtype = ag::int32}(images)), "expected a floating-point dtype");
}
