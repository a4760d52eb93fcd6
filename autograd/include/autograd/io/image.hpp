/// @file
/// Pictures are uint8 tensors of shape (C, H, W), as in torchvision.io.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "autograd/functional/interpolate.hpp"
#include "autograd/io/image_size.hpp"
#include "autograd/tensor.hpp"

namespace autograd {

/// The kinds of picture file.
enum class ImageFormat : std::uint8_t { jpeg, png };

/// Whether this build has the format's library: libjpeg-turbo, or libpng.
[[nodiscard]] bool is_supported(ImageFormat format) noexcept;

/// The channels that a picture is converted to: three, or one.
enum class ImageReadMode : std::uint8_t { rgb, gray };

/// The options of `read_image`.
struct ReadImageOptions {
  ImageReadMode mode = ImageReadMode::rgb;
  /// If given, the picture is scaled to cover `size / crop_fraction`, and `size` is cut from its centre: torchvision's
  /// Resize, with antialiasing, and CenterCrop.
  std::optional<ImageSize> size{};
  double crop_fraction = 1;  ///< From 0.01 to 1.
  /// The grey that shows through transparent pixels. On the default, black and white strokes both stay visible. With
  /// none, alpha is dropped, as Pillow does.
  std::optional<std::uint8_t> background = 128;
  InterpolateMode interpolation = InterpolateMode::bilinear;  ///< Or `bicubic`. The filters are Pillow's.
  /// A cut that would start at half a pixel starts before it, as in transformers, and not at the even one.
  bool round_crop_down = false;
};

/// Reads a JPEG or PNG file, told apart by content, and turns it upright as its EXIF data says. The result
/// is on the CPU, with its channels last in memory. Throws FileError, which names the file.
[[nodiscard]] Tensor read_image(const std::filesystem::path& path, const ReadImageOptions& options = {});

/// Writes a picture of 1 or 3 channels, from any device. Floating-point values are scaled from [0, 1] and clamped, as
/// torchvision's save_image does. Throws FileError.
void write_png(const Tensor& image, const std::filesystem::path& path);

/// As `write_png`. `quality` is from 1 to 100.
void write_jpeg(const Tensor& image, const std::filesystem::path& path, int quality = 75);

}  // namespace autograd
