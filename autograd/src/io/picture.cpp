#include "io/picture.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "device/cpu.hpp"
#include "io/parse/refusal.hpp"

namespace autograd::detail {
namespace {

struct Signature {
  std::size_t offset;
  std::string_view bytes;
  std::string_view format;
};

/// Browsers and phones save these under names that end in .jpg.
constexpr std::array<Signature, 7> other_formats{{{8, "WEBP", "WebP"},
                                                  {4, "ftypavi", "AVIF"},
                                                  {4, "ftyphei", "HEIC"},
                                                  {0, "GIF8", "GIF"},
                                                  {0, "BM", "BMP"},
                                                  {0, "II*", "TIFF"},
                                                  {0, {"MM\0*", 4}, "TIFF"}}};

/// One axis of a rendering, along the stored rows or columns.
struct Axis {
  Interval part;
  std::int64_t count;  ///< Of the result's pixels.
  std::int64_t step;   ///< From one of them to the next, in bytes.

  [[nodiscard]] double scale() const { return part.length / static_cast<double>(count); }

  /// Returns how far the first pixel of the result moves.
  std::int64_t mirror(std::int64_t stored) {
    part.start = static_cast<double>(stored) - part.start - part.length;
    step = -step;
    return (1 - count) * step;
  }

  /// The filter reaches past the part, and a JPEG's colour is interpolated from beyond that.
  [[nodiscard]] Interval needed(PictureFilter filter, int shrink) const {
    const double margin = (static_cast<int>(filter) * std::max(scale(), 1.0)) + (2 * shrink);
    return {part.start - margin, part.length + (2 * margin)};
  }

  [[nodiscard]] Interval within(std::int64_t patch_start, int shrink) const {
    return {(part.start / shrink) - static_cast<double>(patch_start), part.length / shrink};
  }
};

/// Scales `box` along one axis, and makes it that of the result.
Patch scaled_along(const Patch& source, Box& box, bool along_y, std::int64_t count, PictureFilter filter) {
  const auto whole = [](std::int64_t pixels) { return Interval{0, static_cast<double>(pixels)}; };
  const auto [height, width] = source.size;
  const Box part = along_y ? Box{box.y, whole(width)} : Box{whole(height), box.x};
  Patch result{along_y ? ImageSize{count, width} : ImageSize{height, count}};
  expect(result.size.height <= most_pixels / result.size.width, "scaling it takes {}x{} pixels, and the limit is {}",
         result.size.width, result.size.height, most_pixels);
  result.rgb = std::make_unique_for_overwrite<std::uint8_t[]>(result.size.height * result.size.width * 3);
  cpu::run(ResizePicture{source, part, result.size, filter, 3, result.rgb.get(), result.size.width * 3, 3});
  (along_y ? box.y : box.x) = whole(count);
  return result;
}

}  // namespace

std::unique_ptr<Decoder> open_picture(std::string_view file) {
  if (file.starts_with(jpeg_magic)) return open_jpeg(file);
  if (file.starts_with(png_magic)) return open_png(file);
  for (const auto& [offset, bytes, format] : other_formats) {
    expect(!file.substr(std::min(offset, file.size())).starts_with(bytes),
           "its format is {}; convert it to JPEG or PNG", format);
  }
  refuse_kind(file, "a JPEG or PNG file");
}

void check_picture_size(ImageSize size, std::size_t file_bytes, std::int64_t most_pixels_per_byte) {
  const std::int64_t pixels = size.height * size.width;
  expect(pixels <= most_pixels, "it has {}x{} pixels, and the limit is {}", size.width, size.height, most_pixels);
  expect(pixels / most_pixels_per_byte <= static_cast<std::int64_t>(file_bytes),
         "it is cut short: {} bytes cannot hold {}x{} pixels", file_bytes, size.width, size.height);
}

void render(Decoder& picture, Box box, ImageSize size, PictureFilter filter, std::int64_t channels,
            std::uint8_t* pixels) {
  Axis y{box.y, size.height, size.width * channels};
  Axis x{box.x, size.width, channels};
  if (picture.orientation.transpose) std::swap(y, x);
  if (picture.orientation.mirror_y) pixels += y.mirror(picture.size.height);
  if (picture.orientation.mirror_x) pixels += x.mirror(picture.size.width);

  // A JPEG decodes quicker at a fraction of its size. Leaving a factor of two to the linear filter hides the
  // difference.
  const bool is_linear = filter == PictureFilter::linear;
  int shrink = 1;
  while (is_linear && shrink < 8 && 4 * shrink <= std::min(y.scale(), x.scale())) shrink *= 2;
  Patch patch = picture.decode({y.needed(filter, shrink), x.needed(filter, shrink)}, shrink);
  Box part{y.within(patch.top, patch.shrink), x.within(patch.left, patch.shrink)};
  // The cubic filter overshoots at edges, and Pillow clips that after scaling the upright picture's width.
  if (!is_linear) patch = scaled_along(patch, part, picture.orientation.transpose, size.width, filter);
  cpu::run(ResizePicture{patch, part, {y.count, x.count}, filter, channels, pixels, y.step, x.step});
}

}  // namespace autograd::detail
