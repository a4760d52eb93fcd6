#include <autograd/io/image.hpp>

#include "files.hpp"

namespace {

using namespace std::string_literals;

/// In levels of 255.
double largest_difference(const Tensor& actual, const Tensor& expected) {
  if (actual.dtype() != ag::uint8 || actual.shape() != expected.shape()) return 255;
  return (actual.to(ag::float32) - expected.to(ag::float32)).abs().max().item<double>();
}

Tensor read_bytes(const std::string& bytes) { return ag::read_image(put(TemporaryFolder{}.path() / "a.jpg", bytes)); }

/// A baseline JPEG whose header gives another size, of 256 * `high` on each side.
std::string claiming(char high) {
  std::string file = contents(sample_file("rgb.jpg"));
  return file.replace(file.find("\xff\xc0") + 5, 4, {high, 0, high, 0});
}

}  // namespace

TEST_CASE("grey, palette, alpha, 16-bit, CMYK, progressive and turned files give Pillow's pixels", "[files]") {
  NEEDS_PICTURES();
  const ag::StateDict expected = expected_under("whole/");
  CHECK(expected.size() == 20);
  for (const auto& [name, pixels] : expected) {
    CAPTURE(name);
    // Versions of libjpeg may round differently.
    const Tensor read = ag::read_image(sample_file(name), {.background = std::nullopt});
    CHECK(largest_difference(read, pixels) <= (name.ends_with(".jpg") ? 1 : 0));
    const bool is_opaque = name != "rgba.png" && name != "grey-alpha.png" && name != "palette.png";
    CHECK(equal(ag::read_image(sample_file(name)), read) == is_opaque);
  }
  CHECK(equal(ag::read_image(sample_file("rgb.png"), {.mode = ag::ImageReadMode::gray}),
              expected_under("luma/").at("rgb.png")));
}

TEST_CASE("a background shows through transparent pixels", "[files]") {
  NEEDS_PICTURES();
  const ag::StateDict stored = expected_under("whole/");
  const Tensor opacity = expected_under("luma/").at("rgb.png").to(ag::float32) / 255;
  const auto over = [&](const std::string& name, double grey) {
    return ((stored.at(name) * opacity) + (grey * (1 - opacity)) + 0.5).to(ag::uint8);
  };
  for (const char* const name : {"rgba.png", "grey-alpha.png"}) {
    CHECK(largest_difference(ag::read_image(sample_file(name)), over(name, 128)) <= 1);
    CHECK(largest_difference(ag::read_image(sample_file(name), {.background = 255}), over(name, 255)) <= 1);
  }
  const Tensor keyed = ag::read_image(sample_file("palette.png"), {.background = 7});
  CHECK(equal(keyed, ag::where(keyed == stored.at("palette.png"), keyed, ag::full({}, 7, {ag::uint8}))));
}

TEST_CASE("an arithmetic-coded JPEG is read, however few bytes it takes", "[files]") {
  NEEDS_PICTURES();
  const std::string file = contents(sample_file("arithmetic.jpg"));
  const Tensor image = read_bytes(file);
  REQUIRE(image.shape() == Shape{3, 768, 1024});
  CHECK(integers(image.select(2, 500).select(1, 100)) == Integers{40, 40, 40});
  CHECK(integers(image.select(2, 500).select(1, 700)) == Integers{200, 200, 200});
  CHECK_REFUSED(read_bytes(file.substr(0, file.size() - 4)), "it is cut short");
}

TEST_CASE("a size gives torchvision's Resize and CenterCrop", "[files]") {
  NEEDS_PICTURES();
  const ag::StateDict expected = expected_under("centre/");
  const auto difference = [&](const std::string& name) {
    return largest_difference(ag::read_image(sample_file(name), {.size = 28, .crop_fraction = 0.875}),
                              expected.at(name));
  };
  // Pillow rounds between its two passes.
  for (const char* const name : {"wide.jpg", "turned.jpg", "rgb.png"}) CHECK(difference(name) <= 1);
  // This one is decoded at a quarter of its size, which softens the block's sharp edge.
  CHECK(difference("large.jpg") <= 6);
  CHECK(ag::read_image(sample_file("exif6.jpg"), {.size = {{1, 300}}}).shape() == Shape{3, 1, 300});
  CHECK_REFUSED(ag::read_image("a.jpg", {.size = 0}), "expected a size of 1 to");
  CHECK_REFUSED(ag::read_image("a.jpg", {.crop_fraction = 2}), "expected a crop_fraction");
}

TEST_CASE("bicubic resizing is Pillow's, and the cut can be that of transformers", "[files]") {
  NEEDS_PICTURES();
  const ag::StateDict expected = expected_under("bicubic/");
  CHECK(expected.size() == 5);
  ag::ReadImageOptions options{
      .size = 28, .crop_fraction = 0.875, .interpolation = ag::InterpolateMode::bicubic, .round_crop_down = true};
  for (const auto& [name, pixels] : expected) {
    CAPTURE(name);
    CHECK(largest_difference(ag::read_image(sample_file(name), options), pixels) <= 1);
  }
  options.interpolation = ag::InterpolateMode::area;
  CHECK_REFUSED(ag::read_image("a.jpg", options), "expected the interpolation bilinear or bicubic");
}

DEVICE_TEST_CASE("pictures that we write are read back", "[files]") {
  NEEDS_PICTURES();
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "file";
  const Tensor noise = ag::randint(256, {3, 70, 90}, {ag::uint8, device});
  ag::write_png(noise, path);
  CHECK(equal(ag::read_image(path), noise.cpu()));
  ag::write_png(ag::tensor({-1.0, 0.5, 1.0, 7.0}, {.device = device}).view({1, 2, 2}), path);
  CHECK(integers(ag::read_image(path, {.mode = ag::ImageReadMode::gray})) == Integers{0, 128, 255, 255});
  ag::write_jpeg(noise.narrow(0, 0, 1), path, 100);
  CHECK(largest_difference(ag::read_image(path), noise.narrow(0, 0, 1).expand({3, -1, -1}).cpu()) <= 2);
  CHECK_REFUSED(ag::write_png(noise.select(0, 0), path),
                "expected a picture of shape (1, H, W) or (3, H, W), got [70, 90]");
  CHECK_REFUSED(ag::write_png(noise.to(ag::int64), path), "expected uint8 or floating-point, got int64");
}

TEST_CASE("a picture that cannot be read is named, with the reason", "[files]") {
  NEEDS_PICTURES();
  CHECK_REFUSED(read_bytes(""), "a.jpg': it is empty");
  CHECK_REFUSED(read_bytes("RIFF....WEBPVP8 "), "its format is WebP; convert it");
  CHECK_REFUSED(read_bytes("<!DOCTYPE html>"), "HTML page");
  CHECK_REFUSED(read_bytes("version https://git-lfs.github.com/spec/v1"), "Git LFS pointer");
  CHECK_REFUSED(read_bytes("some notes"), "not a JPEG or PNG file");
  CHECK_REFUSED(ag::read_image("/dev/null"), "not a regular file");

  for (const char* const name : {"rgb.jpg", "progressive.jpg", "rgb.png"}) {
    const std::string whole = contents(sample_file(name));
    // A PNG's last 12 bytes only mark its end.
    for (std::size_t length = 1; length < whole.size() - 12; length += 7) {
      CAPTURE(name, length);
      CHECK_THROWS_AS(read_bytes(whole.substr(0, length)), ag::FileError);
    }
  }
  CHECK(read_bytes(contents(sample_file("rgb.jpg")) + "a phone's video follows").shape() == Shape{3, 13, 21});
}

TEST_CASE("a small file cannot ask for much memory or time", "[files]") {
  NEEDS_PICTURES();
  CHECK_REFUSED(read_bytes(claiming(0x7f)), "it has 32512x32512 pixels, and the limit is 268435456");
  CHECK_REFUSED(read_bytes(claiming(0x3f)), "bytes cannot hold 16128x16128 pixels");
  CHECK_REFUSED(
      read_bytes("\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x3f\0\0\0\x3f\0\x08\x02\0\0\0\x51\x50\x81\x24\0\0\0\0IDAT"s),
      "bytes cannot hold 16128x16128 pixels");
  std::string exif = contents(sample_file("exif6.png"));
  exif[exif.find("eXIf") - 4] = 0x7f;
  CHECK_REFUSED(read_bytes(exif), "it is cut short");

  std::string scans = contents(sample_file("progressive.jpg"));
  const std::size_t last = scans.rfind("\xff\xda");
  const std::string scan = scans.substr(last, scans.size() - 2 - last);
  for (int i = 0; i < 100; ++i) scans.insert(last, scan);
  CHECK_REFUSED(read_bytes(scans), "more than 100 progressive scans");
}
