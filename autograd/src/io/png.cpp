#include <png.h>

#include <csetjmp>
#include <new>

#include "io/parse/numbers.hpp"
#include "io/parse/refusal.hpp"
#include "io/picture.hpp"

namespace autograd::detail {
namespace {

/// Deflate packs at most 1032 bytes into one, and a pixel takes at least one bit.
constexpr std::int64_t most_pixels_per_byte = 1032 * 8;

/// Owns libpng's state.
struct Handles {
  Handles() = default;
  Handles(const Handles&) = delete;
  Handles& operator=(const Handles&) = delete;
  ~Handles() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png = nullptr;
  png_infop info = nullptr;
};

class PngDecoder final : public Decoder, private Handles {
 public:
  explicit PngDecoder(std::string_view file) : rest_(file) {
    png = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, stop, [](png_structp, png_const_charp) {});
    info = png_create_info_struct(png);
    if (info == nullptr) throw std::bad_alloc{};
    run([&] {
      png_set_read_fn(png, this, supply);
      // Text and colour profiles are of no use here, and are compressed, so they could be of any size.
      png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, reinterpret_cast<png_const_bytep>("eXIf"), 1);
      png_read_info(png, info);
    });
    size = {png_get_image_height(png, info), png_get_image_width(png, info)};
    check_picture_size(size, file.size(), most_pixels_per_byte);

    png_uint_32 exif_bytes = 0;
    png_bytep exif = nullptr;
    if (png_get_eXIf_1(png, info, &exif_bytes, &exif) != 0) {
      orientation = parse_exif({reinterpret_cast<const char*>(exif), exif_bytes});
    }
  }

  Patch decode(const Box& /*needed*/, int /*shrink*/) override {
    const std::int64_t row_bytes = size.width * 3;
    Patch patch{.size = size, .rgb = std::make_unique_for_overwrite<std::uint8_t[]>(size.height * row_bytes)};
    run([&] {
      png_set_expand(png);
      png_set_scale_16(png);
      if (background) {
        const png_uint_16 level = *background;
        const png_color_16 grey{0, level, level, level, level};
        png_set_background(png, &grey, PNG_BACKGROUND_GAMMA_SCREEN, 0, 1);
      } else {
        png_set_strip_alpha(png);
      }
      png_set_gray_to_rgb(png);
      const int passes = png_set_interlace_handling(png);
      png_read_update_info(png, info);
      for (int pass = 0; pass < passes; ++pass) {
        for (std::int64_t y = 0; y < size.height; ++y) png_read_row(png, &patch.rgb[y * row_bytes], nullptr);
      }
    });
    return patch;
  }

 private:
  /// An error jumps out of `calls`, so nothing in it may have a destructor.
  template <class Calls>
  void run(const Calls& calls) {
    if (setjmp(png_jmpbuf(png)) != 0) refuse("{}", reason_);
    calls();
  }

  static void stop(png_structp state, png_const_charp reason) {
    static_cast<PngDecoder*>(png_get_error_ptr(state))->reason_ = reason;
    png_longjmp(state, 1);
  }

  static void supply(png_structp state, png_bytep target, std::size_t count) {
    std::string_view& rest = static_cast<PngDecoder*>(png_get_io_ptr(state))->rest_;
    // libpng allocates the length that an EXIF chunk claims before it reads any of it.
    const bool starts_chunk = (png_get_io_state(state) & PNG_IO_CHUNK_HDR) != 0;
    const std::size_t claimed = starts_chunk ? unsigned_from(rest.substr(0, 4), std::endian::big) : 0;
    if (count + claimed > rest.size()) png_error(state, "it is cut short");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(target), count));
  }

  std::string_view rest_;
  std::string reason_;
};

}  // namespace

const bool has_png = true;

std::unique_ptr<Decoder> open_png(std::string_view file) { return std::make_unique<PngDecoder>(file); }

std::string encode_png(const std::uint8_t* pixels, ImageSize size, int channels) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(size.width),
                  .height = static_cast<png_uint_32>(size.height),
                  .format = channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB};
  png_alloc_size_t bytes = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(bytes, '\0');
  if (png_image_write_to_memory(&image, file.data(), &bytes, 0, pixels, 0, nullptr) == 0) refuse("{}", image.message);
  file.resize(bytes);
  return file;
}

}  // namespace autograd::detail
