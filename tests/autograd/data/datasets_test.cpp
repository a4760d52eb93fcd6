#include <algorithm>
#include <autograd/data/image_folder.hpp>
#include <autograd/data/loader.hpp>
#include <autograd/data/standard_sets.hpp>
#include <set>

#include "files.hpp"

namespace {

namespace data = ag::data;
namespace fs = std::filesystem;
using Names = std::vector<std::string>;

void copy_sample(const std::string& name, const fs::path& target) { put(target, contents(sample_file(name))); }

/// Its red, green and blue are 10, 20 and 30 more than its label.
std::string cifar_record(char label) {
  std::string record{label};
  for (const int level : {10, 20, 30}) record.append(1024, static_cast<char>(label + level));
  return record;
}

}  // namespace

TEST_CASE("a folder is read as people have it", "[data]") {
  NEEDS_PICTURES();
  const TemporaryFolder folder;
  const fs::path& root = folder.path();
  copy_sample("wide.jpg", root / "chats tigrés/Été 1.JPG");
  copy_sample("grey.png", root / "chats tigrés/2019/b.Png");
  copy_sample("palette.png", root / "Dogs/really a png.jpeg");
  copy_sample("cmyk.jpg", root / "Dogs/latin-\xe9.jpg");
  copy_sample("exif6.jpg", root / ".elsewhere/a.jfif");
  fs::create_directory_symlink(".elsewhere", root / "linked");
  for (const char* const stray :
       {".DS_Store", "README.txt", "Dogs/._a.jpg", "Dogs/Thumbs.db", "Dogs/notes.txt", "Dogs/.ipynb_checkpoints/a.png",
        "__MACOSX/Dogs/a.jpg", "docs/licence.txt", "Dogs/c.webp", "cover.png"}) {
    put(root / stray, "not a picture");
  }

  const data::ImageFolder pictures{root, {.size = 28}};
  CHECK(pictures.classes() == Names{"Dogs", "chats tigrés", "linked"});
  CHECK(pictures.skipped() == Names{root / "Dogs/c.webp", root / "Dogs/notes.txt", root / "README.txt",
                                    root / "cover.png", root / "docs/licence.txt"});
  const auto [images, labels] = data::DataLoader{pictures, {.batch_size = 9, .num_workers = 2}}.next();
  CHECK(integers(labels) == Integers{0, 0, 1, 1, 2});
  CHECK(images.shape() == Shape{5, 3, 28, 28});
  CHECK(images.is_contiguous(ag::MemoryFormat::channels_last));
  CHECK(equal(images.select(0, 3), ag::read_image(sample_file("wide.jpg"), {.size = 28, .crop_fraction = 0.875})));

  const data::ImageFolder relabelled{root, {.classes = {"linked", "absent", "Dogs", "chats tigrés"}}};
  CHECK(relabelled.targets() == Integers{2, 2, 3, 3, 0});
  CHECK_REFUSED((data::ImageFolder{root, {.classes = {"Dogs", "linked"}}}),
                "chats tigrés' is not one of the 2 classes");
}

TEST_CASE("pictures are known by their content, unless the caller chooses", "[data]") {
  const TemporaryFolder folder;
  const fs::path& root = folder.path();
  const Names files{root / "a/0.png", root / "a/1.jpg_large", root / "b/2", root / "b/3.webp"};
  for (const std::string& file : files) copy_sample(file.ends_with('2') ? "rgb.png" : "rgb.jpg", file);
  fs::create_directories(root / "c/empty");
  CHECK(data::ImageFolder{root}.files() == files);
  CHECK(data::ImageFolder{root}.skipped() == Names{root / "c"});
  CHECK(data::ImageFolder{root, {.is_valid_file = data::has_picture_extension}}.files() == Names{files[0]});
}

TEST_CASE("what is wrong with a folder is named", "[data]") {
  const TemporaryFolder folder;
  CHECK_REFUSED(data::ImageFolder{folder.path() / "absent"}, "absent': No such file or directory");
  put(folder.path() / "loose.jpg", "");
  CHECK_REFUSED(data::ImageFolder{folder.path()},
                "has no folders of JPEG or PNG files, one for each class, only entries");
  put(folder.path() / "a/broken.png", "");
  CHECK_REFUSED((data::DataLoader{data::ImageFolder{folder.path()}, {.num_workers = 2}}.next()),
                "a/broken.png': it is empty");
  CHECK_REFUSED((data::ImageFolder{folder.path(), {.random_crop = {{.min_scale = 0}}}}), "expected 0 < min <= max");
  fs::create_directory_symlink("..", folder.path() / "a/loop");
  CHECK_REFUSED(data::ImageFolder{folder.path()}, "does a link lead to a folder above it?");
}

TEST_CASE("a random crop follows its seed, and has the area and shape asked for", "[data]") {
  NEEDS_PICTURES();
  const TemporaryFolder folder;
  fs::create_directories(folder.path() / "a");
  // Red gives a pixel's row and green its column.
  const Tensor ramp = ag::arange(200, {ag::uint8}).expand({200, 200});
  ag::write_png(ag::stack({ramp.t(), ramp, ramp}), folder.path() / "a/ramp.png");
  const data::ImageFolder pictures{folder.path(), {.size = 100, .random_crop = {{.min_scale = 0.2, .max_scale = 0.5}}}};
  std::set<Reals> corners;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const Tensor crop = pictures.get(0, seed).input;
    CHECK(equal(crop, pictures.get(0, seed).input));
    const Reals least = reals(crop.amin({1, 2}));
    const Reals most = reals(crop.amax({1, 2}));
    const double height = most[0] - least[0] + 1;
    const double width = most[1] - least[1] + 1;
    CHECK_THAT(height * width / (200 * 200), WithinAbs(0.35, 0.16));
    CHECK_THAT(std::log(width / height), WithinAbs(0, 0.31));
    corners.insert(least);
  }
  CHECK(corners.size() > 15);
}

TEST_CASE("decoding only a crop of a JPEG gives the pixels that decoding all of it does", "[data]") {
  NEEDS_PICTURES();
  for (const char* const name : {"large.jpg", "turned.jpg"}) {
    const TemporaryFolder folder;
    copy_sample(name, folder.path() / "a/part.jpg");
    ag::write_png(ag::read_image(sample_file(name)), folder.path() / "a/whole.png");
    const data::ImageFolder pictures{folder.path(), {.size = 160, .random_crop = data::RandomResizedCrop{}}};
    for (std::uint64_t seed = 0; seed < 20; ++seed) {
      CAPTURE(name, seed);
      const Tensor difference = pictures.get(0, seed).input.to(ag::int32) - pictures.get(1, seed).input;
      CHECK(difference.abs().max().item<int>() <= 1);
    }
  }
}

TEST_CASE("CIFAR-10's binary files are read", "[data]") {
  const TemporaryFolder folder;
  put(folder.path() / "data_batch_1", "");
  CHECK_REFUSED(data::cifar10(folder.path()), "the Python version");
  put(folder.path() / "data_batch_1.bin", cifar_record(9) + cifar_record(0));
  put(folder.path() / "data_batch_2.bin", cifar_record(3));
  const data::TensorDataset set = data::cifar10(folder.path());
  CHECK(integers(set.targets()) == Integers{9, 0, 3});
  CHECK(set.inputs().shape() == Shape{3, 3, 32, 32});
  CHECK(integers(set.get(2, 0).input.amax({1, 2})) == Integers{13, 23, 33});
  CHECK_FALSE(data::has_cifar10(folder.path(), data::Split::test));

  const auto read_test = [&](const std::string& bytes) {
    return data::cifar10(put(folder.path() / "test_batch.bin", bytes).parent_path(), data::Split::test);
  };
  CHECK(read_test(cifar_record(1)).size() == 1);
  CHECK_REFUSED(read_test(cifar_record(1).substr(0, 100)), "100 bytes are not whole records of 3073");
  CHECK_REFUSED(read_test(cifar_record(1) + cifar_record(10)), "record 1 has a label above 9");
  CHECK_REFUSED(read_test("version https://git-lfs.github.com/spec/v1"), "Git LFS pointer");
  put(folder.path() / "data_batch_4.bin", cifar_record(3));
  CHECK_REFUSED(data::cifar10(folder.path()), "data_batch_3.bin': No such file");
}

TEST_CASE("hold_out takes its share of each class, and never all of one", "[data]") {
  Integers labels(30, 7);
  labels.insert(labels.end(), {1, 1, 2});
  const auto [kept, held] = data::hold_out(labels, 0.1);
  REQUIRE(held.size() == 4);
  CHECK((held[2] < 30 && labels[held[3]] == 1));
  Integers all;
  std::ranges::merge(kept, held, std::back_inserter(all));
  CHECK(all == integers(ag::arange(33)));
  CHECK(data::hold_out(labels, 0.1, 1).held != held);
  CHECK_REFUSED(data::hold_out(labels, 1), "expected a fraction in [0, 1)");
}

TEST_CASE("datasets check their arguments", "[data]") {
  const data::TensorDataset set{ag::arange(4) * 10};
  CHECK((data::Subset{set, {3, 1}}.get(0, 0).input.item<int>()) == 30);
  CHECK_REFUSED((data::Subset{set, {4}}), "there is no example 4: the dataset has 4");
  CHECK_REFUSED(set.get(-1, 0), "there is no example -1");
  CHECK_REFUSED((data::TensorDataset{ag::zeros({4, 2}), ag::zeros({3})}),
                "as many targets as inputs, got shapes [3] and [4, 2]");
}
