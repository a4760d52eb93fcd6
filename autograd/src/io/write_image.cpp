#include <zlib.h>

#include <new>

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

std::string big_endian(std::uint64_t value) {
  return {static_cast<char>(value >> 24U), static_cast<char>(value >> 16U), static_cast<char>(value >> 8U),
          static_cast<char>(value)};
}

std::string png_chunk(std::string_view type, const std::string& data) {
  const std::string body = std::string{type} + data;
  return big_endian(data.size()) + body +
         big_endian(crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size()));
}

/// The rows, each as its differences from the pixel to the left, deflated.
std::string png_data(const Tensor& pixels) {
  constexpr Bytef sub_filter = 1;
  const std::int64_t channels = pixels.size(2);
  const std::int64_t row_bytes = pixels.size(1) * channels;
  std::vector<Bytef> rows;
  for (std::int64_t y = 0; y < pixels.size(0); ++y) {
    const Bytef* const row = detail::data_of<Bytef>(pixels) + (y * row_bytes);
    rows.push_back(sub_filter);
    for (std::int64_t i = 0; i < row_bytes; ++i) rows.push_back(row[i] - (i < channels ? 0 : row[i - channels]));
  }
  uLongf size = compressBound(rows.size());
  std::string packed(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size, rows.data(), rows.size()) != Z_OK)
    throw std::bad_alloc{};
  packed.resize(size);
  return packed;
}

}  // namespace

void write_png(const Tensor& image, const std::filesystem::path& path) {
  const Tensor pixels = pixels_of("write_png", image);
  const char colour_type = pixels.size(2) == 3 ? 2 : 0;
  const std::string eight_bits_not_interlaced{8, colour_type, 0, 0, 0};
  AtomicFile file{path};
  file.write(detail::png_magic);
  file.write(png_chunk("IHDR", big_endian(pixels.size(1)) + big_endian(pixels.size(0)) + eight_bits_not_interlaced));
  file.write(png_chunk("IDAT", png_data(pixels)));
  file.write(png_chunk("IEND", ""));
  file.commit();
}

void write_jpeg(const Tensor& image, const std::filesystem::path& path, int quality) {
  require(quality >= 1 && quality <= 100, "write_jpeg", "expected a quality from 1 to 100, got {}", quality);
  const Tensor pixels = pixels_of("write_jpeg", image);
  try {
    AtomicFile file{path};
    file.write(detail::encode_jpeg(detail::data_of<std::uint8_t>(pixels), {pixels.size(0), pixels.size(1)},
                                   static_cast<int>(pixels.size(2)), quality));
    file.commit();
  } catch (const detail::Refusal& refusal) {
    detail::fail<FileError>("write_jpeg", "cannot write '{}': {}", path.string(), refusal.what());
  }
}

}  // namespace autograd
