#include "autograd/io/atomic_file.hpp"
#include "autograd/io/image.hpp"
#include "autograd/math.hpp"
#include "io/files.hpp"
#include "io/picture.hpp"

namespace autograd {
namespace {

using detail::require;

/// The picture as packed uint8 (H, W, C) on the CPU.
Tensor pixels_of(std::string_view op, const Tensor& image) {
  require(image.dim() == 3 && (image.size(0) == 1 || image.size(0) == 3) && image.numel() > 0, op,
          "expected a picture of shape (1, H, W) or (3, H, W), got {}", image.shape());
  require(image.numel() / image.size(0) <= detail::most_pixels, op, "expected at most {} pixels, got shape {}",
          detail::most_pixels, image.shape());
  require(image.dtype() == uint8 || is_floating_point(image.dtype()), op, "expected uint8 or floating-point, got {}",
          image.dtype());
  const Tensor pixels = detail::for_writing(op, image.detach().permute({1, 2, 0}));
  return pixels.dtype() == uint8 ? pixels : (pixels.to(float32) * 255 + 0.5).clamp({.min = 0, .max = 255}).to(uint8);
}

template <class Encode>
void write_picture(std::string_view op, const Tensor& image, const std::filesystem::path& path, const Encode& encode) {
  const Tensor pixels = pixels_of(op, image);
  try {
    AtomicFile file{path};
    file.write(encode(detail::data_of<std::uint8_t>(pixels), ImageSize{pixels.size(0), pixels.size(1)},
                      static_cast<int>(pixels.size(2))));
    file.commit();
  } catch (const detail::Refusal& refusal) {
    detail::fail<FileError>(op, "cannot write '{}': {}", path.string(), refusal.what());
  }
}

}  // namespace

void write_png(const Tensor& image, const std::filesystem::path& path) {
  write_picture("write_png", image, path, detail::encode_png);
}

void write_jpeg(const Tensor& image, const std::filesystem::path& path, int quality) {
  require(quality >= 1 && quality <= 100, "write_jpeg", "expected a quality from 1 to 100, got {}", quality);
  write_picture("write_jpeg", image, path, [&](auto... picture) { return detail::encode_jpeg(picture..., quality); });
}

}  // namespace autograd
