#include "io/read_image.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>

#include "io/files.hpp"

namespace autograd {
namespace {

using detail::Box;

constexpr std::int64_t largest_file = std::int64_t{1} << 30;

/// What Resize and then CenterCrop would keep.
Box centre_of(ImageSize picture, ImageSize size, double crop_fraction, bool round_down) {
  const auto enlarged = [&](std::int64_t side) { return std::llround(static_cast<double>(side) / crop_fraction); };
  ImageSize resized{enlarged(size.height), enlarged(size.width)};
  resized = {std::max(resized.height, resized.width * picture.height / picture.width),
             std::max(resized.width, resized.height * picture.width / picture.height)};
  const auto middle = [&](double whole, double scaled, double kept) {
    const double margin = (scaled - kept) / 2;
    return detail::Interval{(round_down ? std::floor(margin) : std::nearbyint(margin)) * whole / scaled,
                            kept * whole / scaled};
  };
  return {middle(picture.height, resized.height, size.height), middle(picture.width, resized.width, size.width)};
}

}  // namespace

void detail::check_options(std::string_view op, const ReadImageOptions& options) {
  const ImageSize size = options.size.value_or(1);
  require(size.height > 0 && size.width > 0 && size.height <= most_pixels / size.width, op,
          "expected a size of 1 to {} pixels, got {}x{}", most_pixels, size.height, size.width);
  require(options.crop_fraction >= 0.01 && options.crop_fraction <= 1, op,
          "expected a crop_fraction from 0.01 to 1, got {}", options.crop_fraction);
  require(options.interpolation == InterpolateMode::bilinear || options.interpolation == InterpolateMode::bicubic, op,
          "expected the interpolation bilinear or bicubic");
}

Tensor detail::read_image_part(const std::filesystem::path& path, const ReadImageOptions& options,
                               const std::function<Box(ImageSize)>& choose) {
  return reading("read_image", path, [&] {
    const std::string file = read_file(path, largest_file);
    const std::unique_ptr<Decoder> picture = open_picture(file);
    picture->background = options.background;
    const ImageSize size = options.size.value_or(picture->upright_size());
    const std::int64_t channels = options.mode == ImageReadMode::gray ? 1 : 3;
    Tensor image = allocate(dense({channels, size.height, size.width}, {1, 2, 0}, uint8, Device::cpu()));
    render(*picture, choose(picture->upright_size()), size,
           options.size && options.interpolation == InterpolateMode::bicubic ? PictureFilter::cubic
                                                                             : PictureFilter::linear,
           channels, data_of<std::uint8_t>(image));
    return image;
  });
}

bool detail::is_picture_file(const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return false;
  std::string head(png_magic.size(), '\0');
  std::ifstream{path, std::ios::binary}.read(head.data(), std::ssize(head));
  return head.starts_with(jpeg_magic) || head == png_magic;
}

bool is_supported(ImageFormat format) noexcept {
  return (format == ImageFormat::jpeg && detail::has_jpeg) || (format == ImageFormat::png && detail::has_png);
}

Tensor read_image(const std::filesystem::path& path, const ReadImageOptions& options) {
  detail::check_options("read_image", options);
  return detail::read_image_part(path, options, [&](ImageSize picture) {
    return options.size ? centre_of(picture, *options.size, options.crop_fraction, options.round_crop_down)
                        : centre_of(picture, picture, 1, false);
  });
}

}  // namespace autograd
