#pragma once

#include <string_view>

namespace autograd::detail {

/// How a stored picture is made upright: first the mirrors, then the exchange of rows and columns.
struct Orientation {
  bool mirror_x = false;
  bool mirror_y = false;
  bool transpose = false;
};

/// The orientation in EXIF data, which starts at its TIFF header. Viewers show a picture whose EXIF data is damaged as
/// it is stored, so this refuses nothing.
Orientation parse_exif(std::string_view exif);

}  // namespace autograd::detail
