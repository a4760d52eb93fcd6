// Takes the place of jpeg.cpp in a build without libjpeg-turbo.
#include "io/parse/refusal.hpp"
#include "io/picture.hpp"

namespace autograd::detail {

const bool has_jpeg = false;

std::unique_ptr<Decoder> open_jpeg(std::string_view /*file*/) {
  refuse("it is a JPEG file, and this build has no libjpeg-turbo");
}

std::string encode_jpeg(const std::uint8_t* /*pixels*/, ImageSize /*size*/, int /*channels*/, int /*quality*/) {
  refuse("this build has no libjpeg-turbo");
}

}  // namespace autograd::detail
