// Takes the place of png.cpp in a build without libpng.
#include "io/parse/refusal.hpp"
#include "io/picture.hpp"

namespace autograd::detail {

const bool has_png = false;

std::unique_ptr<Decoder> open_png(std::string_view /*file*/) {
  refuse("it is a PNG file, and this build has no libpng");
}

std::string encode_png(const std::uint8_t* /*pixels*/, ImageSize /*size*/, int /*channels*/) {
  refuse("this build has no libpng");
}

}  // namespace autograd::detail
