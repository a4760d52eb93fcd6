#include <sys/resource.h>

#include <autograd/io/atomic_file.hpp>
#include <autograd/io/safetensors.hpp>
#include <csignal>

#include "device/block_cache.hpp"
#include "files.hpp"

namespace {

namespace fs = std::filesystem;

std::string length_bytes(std::uint64_t length) {
  std::string bytes;
  for (int i = 0; i < 8; ++i, length /= 256) bytes += static_cast<char>(length % 256);
  return bytes;
}

std::string file_of(const std::string& header, const std::string& data = "") {
  return length_bytes(header.size()) + header + data;
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, dtype, shape, offsets);
}

ag::StateDict load_bytes(const std::string& bytes) {
  const TemporaryFolder folder;
  return ag::load(put(folder.path() / "file", bytes));
}

/// Makes writes past `bytes` fail, as on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

}  // namespace

DEVICE_TEST_CASE("every type, written by Python, survives a save and a load", "[files]") {
  const TemporaryFolder folder;
  ag::StateDict state{{"empty", ag::zeros({0, 3})}, {"a \"scalar\" é", ag::full({}, 7)}};
  for (const auto& [name, tensor] : pytorch_under("types/")) {
    CHECK(to_string(tensor.dtype()) == name);
    state.insert_or_assign(name, tensor.to(device));
  }
  ag::save(state, folder.path() / "file");
  const ag::StateDict loaded = ag::load(folder.path() / "file");
  CHECK(loaded.size() == 10);
  for (const auto& [name, tensor] : state) {
    CHECK(loaded.at(name).dtype() == tensor.dtype());
    CHECK(equal(loaded.at(name), tensor.cpu()));
  }
}

TEST_CASE("the header is padded with spaces, and any layout is written in row-major order", "[files]") {
  const TemporaryFolder folder;
  const Tensor x = ag::arange(8, {ag::uint8}).view({1, 2, 2, 2});
  ag::save({{"a", x.contiguous(ag::MemoryFormat::channels_last)}, {"bb", x.select(3, 1)}}, folder.path() / "file");
  const std::string header =
      R"({"__metadata__":{"format":"pt"},"a":{"data_offsets":[0,8],"dtype":"U8","shape":[1,2,2,2]},)"
      R"("bb":{"data_offsets":[8,12],"dtype":"U8","shape":[1,2,2]}}    )";
  CHECK(header.size() % 8 == 0);
  CHECK(contents(folder.path() / "file") == file_of(header, std::string("\0\1\2\3\4\5\6\7\1\3\5\7", 12)));
}

TEST_CASE("a header of any length is read", "[files]") {
  // A length of 0x280 begins with the two bytes of a pickle.
  for (const std::size_t length : {0x27D, 0x27E, 0x27F, 0x280, 0x281}) {
    std::string header = "{" + entry("x", "I32", "1", "0,4") + "," + entry("b", "BOOL", "1", "4,5") + "}";
    header.resize(length, ' ');
    const ag::StateDict state = load_bytes(file_of(header, std::string("\1\1\0\0\7", 5)));
    CHECK(state.at("x").item<int>() == 257);
    CHECK(state.at("b").item<int>() == 1);
  }
}

TEST_CASE("metadata survives, and fields that we do not know are passed over", "[files]") {
  const TemporaryFolder folder;
  ag::save({}, folder.path() / "file", {{"note", "é\n\"quoted\""}, {"format", "np"}});
  CHECK(ag::load_with_metadata(folder.path() / "file").metadata ==
        ag::Metadata{{"format", "np"}, {"note", "é\n\"quoted\""}});
  const std::string header = R"({"__metadata__":null,"x":{"new":{"shape":[1.5,{"dtype":7}]},)"
                             R"("dtype":"U8","shape":[],"data_offsets":[0,1]}})";
  CHECK(load_bytes(file_of(header, "\7")).at("x").item<int>() == 7);
}

DEVICE_TEST_CASE("loaded tensors leave the file alone, and stay as they are whatever becomes of it", "[files]") {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "file";
  const Tensor values = ag::arange(5000, {ag::float32});
  ag::save({{"a", ag::ones({3})}, {"b", values}}, path);
  const std::string before = contents(path);

  const Tensor changed = ag::load(path).at("b");
  changed.narrow(0, 0, 1).fill_(-5);
  CHECK(contents(path) == before);

  const Tensor untouched = ag::load(path).at("b");
  put(path, std::string(before.size(), 'x'));
  CHECK(equal(untouched, values));
  fs::resize_file(path, 0);
  CHECK(equal(untouched, values));
  fs::remove(path);
  CHECK(changed.to(device).sum().item<double>() == (4999 * 2500) - 5);
}

DEVICE_TEST_CASE("with a map_location, the host holds one tensor of the file at a time", "[files]") {
  const TemporaryFolder folder;
  const Tensor values = ag::arange(1024, {ag::float64});
  ag::save({{"a", values}, {"b", values + 1}, {"c", values + 2}}, folder.path() / "file");
  ag::detail::BlockCache& host = ag::detail::block_cache(ag::Device::cpu());
  const std::int64_t before = host.bytes_in_use();
  const ag::StateDict sums = ag::load(folder.path() / "file", [&](const Tensor& tensor) {
    CHECK(host.bytes_in_use() - before < 2 * 8 * 1024);
    return tensor.to(device).sum();
  });
  CHECK(sums.at("c").device() == device);
  CHECK(sums.at("c").item<double>() == (1023 * 512) + 2048);
}

TEST_CASE("a malformed file is refused with the reason", "[files]") {
  const auto one = [](const std::string& dtype, const std::string& shape, const std::string& offsets) {
    return load_bytes(file_of("{" + entry("x", dtype, shape, offsets) + "}", "12345678"));
  };
  CHECK_REFUSED(one("F32", "3", "0,8"), "'x' of shape [3] needs 12 bytes and has 8");
  CHECK_REFUSED(one("U8", "1000000000000", "0,1000000000000"), "it is cut short");
  CHECK_REFUSED(one("F32", "4294967296,4294967296", "0,0"), "the size of 'x' overflows");
  CHECK_REFUSED(one("U8", "8", "0,18446744073709551615"), "whole numbers below 2^63");
  CHECK_REFUSED(one("U8", "-8", "0,8"), "the shape of 'x'");
  CHECK_REFUSED(one("U8", "8", "8,0"), "not a start and an end");
  CHECK_REFUSED(one("U8", "4", "4,8"), "overlap or leave a gap");
  CHECK_REFUSED(one("U8", "4", "0,4"), "4 bytes follow its last tensor");
  CHECK_REFUSED(one("I16", "4", "0,8"), "'x' has dtype I16");
  CHECK_REFUSED(
      load_bytes(file_of("{" + entry("a", "U8", "6", "0,6") + "," + entry("b", "U8", "4", "4,8") + "}", "12345678")),
      "overlap");
  CHECK_REFUSED(load_bytes(file_of(R"({"x":3})")), "'x' has no dtype");
  CHECK_REFUSED(load_bytes(file_of(R"({"x":)")), "not valid JSON");
  CHECK_REFUSED(load_bytes(file_of(R"({"x":{"note":)" + std::string(1'000'000, '['))), "nested more than 8 deep");
  CHECK_REFUSED(load_bytes(length_bytes(1ULL << 40) + "{}"), "its header claims 1099511627776 bytes");
  CHECK_REFUSED(load_bytes(file_of(R"({"x":{"dtype":"U8","shape":[]}})")), "needs a dtype, a shape and data_offsets");
  CHECK_REFUSED(load_bytes(file_of(R"({"__metadata__":{"a":1}})")), "its metadata is not a map of strings");
  CHECK_REFUSED(load_bytes(file_of("{" + entry("x", "U8", "0", "0,0") + "," + entry("x", "U8", "0", "0,0") + "}")),
                "names 'x' twice");
  CHECK_REFUSED(one("U8", fmt::to_string(fmt::join(Shape(1000, 1), ",")), "0,1"), "has more than 32 numbers");
  CHECK_REFUSED(load_bytes(""), "it is empty");
  CHECK_REFUSED(ag::load("no-such-file.safetensors"), "cannot read 'no-such-file.safetensors': No such file");
  CHECK_REFUSED(ag::load(TemporaryFolder{}.path()), "Is a directory");

  const std::string whole = file_of("{" + entry("x", "F32", "2", "0,8") + "}", "12345678");
  for (std::size_t length = 0; length < whole.size(); ++length)
    CHECK_THROWS_AS(load_bytes(whole.substr(0, length)), ag::FileError);
}

TEST_CASE("a file of another kind is named, with what to do", "[files]") {
  CHECK_REFUSED(load_bytes("version https://git-lfs.github.com/spec/v1\noid sha256:00\n"),
                "Git LFS pointer; run `git lfs pull`");
  CHECK_REFUSED(load_bytes("\n<!DOCTYPE html><html></html>"), "HTML page");
  CHECK_REFUSED(load_bytes("PK\x03\x04........model/data.pkl"), "PyTorch pickle");
  CHECK_REFUSED(load_bytes("\x80\x02\x8a\nl\xfc\x9c\x46\xf9 j\xa8P"), "PyTorch pickle");
  CHECK_REFUSED(load_bytes("just some notes"), "not a safetensors file");
}

TEST_CASE("a full disk or a save that never finishes leaves the previous file whole", "[files]") {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "model";
  ag::save({{"x", ag::ones({2})}}, path);
  const std::string before = contents(path);

  CHECK_THAT(error_of([&] {
               const FileSizeLimit limit{4096};
               ag::save({{"x", ag::ones({100'000})}}, path);
             }),
             ContainsSubstring("File too large"));
  CHECK(contents(path) == before);
  CHECK(std::distance(fs::directory_iterator{folder.path()}, {}) == 1);

  // This is the state that a kill would leave.
  ag::AtomicFile unfinished{path};
  unfinished.write("half");
  CHECK(contents(path) == before);
  ag::AtomicFile::remove_leftovers(folder.path());
  CHECK(std::distance(fs::directory_iterator{folder.path()}, {}) == 1);
  CHECK(contents(path) == before);
}

TEST_CASE("saving follows a link, and refuses what it cannot write", "[files]") {
  const TemporaryFolder folder;
  ag::save({}, folder.path() / "real");
  fs::create_symlink("real", folder.path() / "link");
  ag::save({{"x", ag::ones({1})}}, folder.path() / "link");
  CHECK(ag::load(folder.path() / "real").contains("x"));
  fs::remove(folder.path() / "real");
  fs::create_directory(folder.path() / "inner");
  fs::create_symlink("../link", folder.path() / "inner/link");
  ag::save({{"y", ag::ones({1})}}, folder.path() / "inner/link");
  CHECK((ag::load(folder.path() / "real").contains("y") && fs::is_symlink(folder.path() / "link")));
  fs::create_symlink("loop", folder.path() / "loop");
  CHECK_REFUSED(ag::save({}, folder.path() / "loop"), "Too many levels of symbolic links");
  CHECK_REFUSED(ag::save({}, folder.path()), "not a regular file");
  CHECK_REFUSED(ag::save({}, folder.path() / "absent/file"), "No such file or directory");
  CHECK_REFUSED(ag::save({{"\xff", ag::ones({1})}}, folder.path() / "real"), "not valid UTF-8");
}
