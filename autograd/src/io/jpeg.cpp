#include <algorithm>
#include <array>
#include <cmath>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

// It needs <cstdio> first.
#include <jpeglib.h>

#include "io/parse/refusal.hpp"
#include "io/picture.hpp"

namespace autograd::detail {
namespace {

/// Each pass of a progressive file visits the whole picture, and can take a few bytes. Real files have about ten.
constexpr int most_scans = 100;
/// A block of 64 pixels takes at least one bit under Huffman coding. Arithmetic coding has no such floor.
constexpr std::int64_t most_pixels_per_byte = 512;

/// libjpeg's state, with its errors turned into Refusal. Its warnings are for damage that viewers pass over.
template <class Info>
class Session {
 public:
  Session() {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.output_message = [](j_common_ptr) {};
    errors_.error_exit = [](j_common_ptr common) {
      std::array<char, JMSG_LENGTH_MAX> text{};
      common->err->format_message(common, text.data());
      stop(common, text.data());
    };
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { jpeg_destroy(reinterpret_cast<j_common_ptr>(&info)); }

  /// An error jumps out of `calls`, so nothing in it may have a destructor.
  template <class Calls>
  void run(const Calls& calls) {
    if (setjmp(exit_) != 0) refuse("{}", reason_);
    calls();
  }

  /// For libjpeg's callbacks.
  [[noreturn]] static void stop(j_common_ptr common, const char* reason) {
    auto& session = *static_cast<Session*>(common->client_data);
    session.reason_ = reason;
    std::longjmp(session.exit_, 1);
  }

  Info info{};

 private:
  jpeg_error_mgr errors_{};
  std::jmp_buf exit_{};
  std::string reason_;
};

/// The first of the shrunken pixels that `part` touches, and their number.
std::pair<JDIMENSION, JDIMENSION> covering(Interval part, int shrink, double size) {
  const double first = std::clamp(std::floor(part.start / shrink), 0.0, size - 1);
  const double end = std::clamp(std::ceil((part.start + part.length) / shrink), first + 1, size);
  return {static_cast<JDIMENSION>(first), static_cast<JDIMENSION>(end - first)};
}

/// The inks are stored inverted, as Photoshop began to do.
void cmyk_to_rgb(const std::vector<std::uint8_t>& inks, std::uint8_t* rgb) {
  for (std::size_t i = 0; i < inks.size(); i += 4) {
    for (std::size_t c = 0; c < 3; ++c) *rgb++ = static_cast<std::uint8_t>(((inks[i + c] * inks[i + 3]) + 127) / 255);
  }
}

class JpegDecoder final : public Decoder {
 public:
  explicit JpegDecoder(std::string_view file) {
    progress_.progress_monitor = [](j_common_ptr common) {
      if (reinterpret_cast<j_decompress_ptr>(common)->input_scan_number <= most_scans) return;
      Decompression::stop(common, "it has more than 100 progressive scans");
    };
    auto& info = session_.info;
    session_.run([&] {
      jpeg_create_decompress(&info);
      info.progress = &progress_;
      jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(file.data()), file.size());
      jpeg_save_markers(&info, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&info, TRUE);
    });
    size = {info.image_height, info.image_width};
    check_picture_size(size, file.size(), info.arith_code ? most_pixels : most_pixels_per_byte);
    // Decoding may stop early, so a missing end is looked for here, where it is found for every crop.
    const std::string_view scans{reinterpret_cast<const char*>(info.src->next_input_byte), info.src->bytes_in_buffer};
    expect(scans.rfind("\xff\xd9") != std::string_view::npos, "it is cut short");

    constexpr std::string_view exif_prefix{"Exif\0\0", 6};
    for (jpeg_saved_marker_ptr marker = info.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data{reinterpret_cast<const char*>(marker->data), marker->data_length};
      if (!data.starts_with(exif_prefix)) continue;
      orientation = parse_exif(data.substr(exif_prefix.size()));
      break;
    }
  }

  Patch decode(const Box& needed, int shrink) override {
    auto& info = session_.info;
    const bool is_cmyk = info.num_components == 4;
    info.out_color_space = is_cmyk ? JCS_CMYK : JCS_RGB;
    info.scale_num = 1;
    info.scale_denom = shrink;
    session_.run([&] { jpeg_start_decompress(&info); });

    auto columns = covering(needed.x, shrink, info.output_width);
    const auto rows = covering(needed.y, shrink, info.output_height);
    session_.run([&] {
      jpeg_crop_scanline(&info, &columns.first, &columns.second);
      if (rows.first > 0) jpeg_skip_scanlines(&info, rows.first);
    });

    Patch patch{{rows.second, columns.second}, rows.first, columns.first, shrink};
    const std::int64_t row_bytes = patch.size.width * 3;
    patch.rgb = std::make_unique_for_overwrite<std::uint8_t[]>(patch.size.height * row_bytes);
    std::vector<std::uint8_t> inks(is_cmyk ? patch.size.width * 4 : 0);
    session_.run([&] {
      for (std::int64_t y = 0; y < patch.size.height; ++y) {
        JSAMPROW row = is_cmyk ? inks.data() : &patch.rgb[y * row_bytes];
        jpeg_read_scanlines(&info, &row, 1);
        cmyk_to_rgb(inks, &patch.rgb[y * row_bytes]);
      }
    });
    return patch;
  }

 private:
  using Decompression = Session<jpeg_decompress_struct>;

  jpeg_progress_mgr progress_{};
  Decompression session_;
};

/// The memory that libjpeg writes a file to. It tells of the latest only when the destination is ended.
struct Written {
  ~Written() {
    if (info.dest != nullptr) info.dest->term_destination(&info);
    std::free(bytes);
  }

  jpeg_compress_struct& info;
  unsigned char* bytes = nullptr;
  unsigned long count = 0;
};

}  // namespace

const bool has_jpeg = true;

std::unique_ptr<Decoder> open_jpeg(std::string_view file) { return std::make_unique<JpegDecoder>(file); }

std::string encode_jpeg(const std::uint8_t* pixels, ImageSize size, int channels, int quality) {
  Session<jpeg_compress_struct> session;
  auto& info = session.info;
  Written file{info};
  session.run([&] {
    jpeg_create_compress(&info);
    jpeg_mem_dest(&info, &file.bytes, &file.count);
    info.image_height = static_cast<JDIMENSION>(size.height);
    info.image_width = static_cast<JDIMENSION>(size.width);
    info.input_components = channels;
    info.in_color_space = channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&info);
    jpeg_set_quality(&info, quality, TRUE);
    jpeg_start_compress(&info, TRUE);
    for (std::int64_t y = 0; y < size.height; ++y) {
      auto* row = const_cast<JSAMPROW>(pixels + (y * size.width * channels));
      jpeg_write_scanlines(&info, &row, 1);
    }
    jpeg_finish_compress(&info);
  });
  return {file.bytes, file.bytes + file.count};
}

}  // namespace autograd::detail
