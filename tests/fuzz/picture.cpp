// libjpeg and libpng are fuzzed by their makers. This is for what surrounds them: sizes, crops, turns and errors.
#include "io/picture.hpp"

#include <utility>
#include <vector>

#include "target.hpp"

void check(std::string_view file) {
  namespace detail = autograd::detail;
  const auto picture = detail::open_picture(file);
  const autograd::ImageSize upright = picture->upright_size();
  if (upright.height * upright.width > 1 << 20) return;

  // The file's length picks the crop and the result, so that they vary too.
  std::size_t choices = file.size();
  const auto choose = [&](std::size_t count) {
    return static_cast<int>(std::exchange(choices, choices / count) % count);
  };
  const auto part = [&](double side) { return detail::Interval{side * choose(2) * 2 / 3, side / 3}; };
  const autograd::ImageSize size{1 + (12 * choose(2)), 1 + (20 * choose(2))};
  if (choose(2) == 1) picture->background = 128;
  const int channels = 1 + (2 * choose(2));
  std::vector<std::uint8_t> pixels(size.height * size.width * channels);
  const auto filter = choose(2) == 1 ? detail::PictureFilter::cubic : detail::PictureFilter::linear;
  detail::render(*picture, {part(upright.height), part(upright.width)}, size, filter, channels, pixels.data());
}
