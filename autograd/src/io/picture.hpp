// From the bytes of a JPEG or PNG file to upright pixels of a chosen size. Everything here throws Refusal.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "autograd/io/image_size.hpp"
#include "io/parse/exif.hpp"

namespace autograd::detail {

/// Whether the build has each library.
extern const bool has_jpeg;
extern const bool has_png;

constexpr std::int64_t most_pixels = std::int64_t{1} << 28;
constexpr std::string_view jpeg_magic = "\xff\xd8\xff";
constexpr std::string_view png_magic = "\x89PNG\r\n\x1a\n";

/// A stretch of one axis. Pixel i covers [i, i + 1).
struct Interval {
  double start = 0;
  double length = 0;
};

struct Box {
  Interval y;
  Interval x;
};

/// Packed RGB rows of a part of a picture that was decoded at 1 / `shrink` of its size.
struct Patch {
  ImageSize size = 0;
  std::int64_t top = 0;  ///< In the shrunken picture's pixels.
  std::int64_t left = 0;
  int shrink = 1;
  std::unique_ptr<std::uint8_t[]> rgb{};
};

/// A picture whose header has been read. Its coordinates are those of the stored rows.
class Decoder {
 public:
  virtual ~Decoder() = default;

  /// Decodes at least the part of `needed` that is inside the picture, shrunken by no more than `shrink`, which is 1,
  /// 2, 4 or 8. It can be called once.
  virtual Patch decode(const Box& needed, int shrink) = 0;

  [[nodiscard]] ImageSize upright_size() const {
    return orientation.transpose ? ImageSize{size.width, size.height} : size;
  }

  ImageSize size = 0;
  Orientation orientation{};
  std::optional<std::uint8_t> background{};  ///< For `decode`, as in ReadImageOptions.
};

/// Tells the format by content. `file` must outlive the result.
std::unique_ptr<Decoder> open_picture(std::string_view file);
std::unique_ptr<Decoder> open_jpeg(std::string_view file);
std::unique_ptr<Decoder> open_png(std::string_view file);

/// Refuses a size beyond the limit, or beyond what a file could hold at its format's best compression.
void check_picture_size(ImageSize size, std::size_t file_bytes, std::int64_t most_pixels_per_byte);

/// Pillow's antialiased filters. The value is how far one reaches, in pixels of the coarser picture.
enum class PictureFilter : std::uint8_t { linear = 1, cubic = 2 };

/// Scales `box` of the upright picture to packed pixels of `size`, with 1 or 3 `channels`.
void render(Decoder& picture, Box box, ImageSize size, PictureFilter filter, std::int64_t channels,
            std::uint8_t* pixels);

/// A file of packed pixels with 1 or 3 `channels`.
std::string encode_png(const std::uint8_t* pixels, ImageSize size, int channels);
std::string encode_jpeg(const std::uint8_t* pixels, ImageSize size, int channels, int quality);

/// A CPU call: scales `box` of `source`. Pixel (y, x) of the result goes to `target + y * y_step + x * x_step`,
/// as its luma if `channels` is 1.
struct ResizePicture {
  const Patch& source;
  Box box;
  ImageSize size;
  PictureFilter filter;
  std::int64_t channels;
  std::uint8_t* target;
  std::int64_t y_step;
  std::int64_t x_step;
};

}  // namespace autograd::detail
