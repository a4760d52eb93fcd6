#include <autograd/io/arrays.hpp>

#include "files.hpp"

namespace {

using namespace std::string_literals;

Tensor load_npy_of(const std::string& bytes) { return ag::load_npy(put(TemporaryFolder{}.path() / "file", bytes)); }
Tensor load_idx_of(const std::string& bytes) { return ag::load_idx(put(TemporaryFolder{}.path() / "file", bytes)); }

Tensor load_header(const std::string& header, const std::string& data = "1234") {
  return load_npy_of("\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + data);
}

Tensor load_fields(const std::string& type, const std::string& shape) {
  return load_header(fmt::format("{{'descr': {}, 'fortran_order': False, 'shape': {}}}", type, shape));
}

}  // namespace

TEST_CASE("NumPy's files of every type, byte order and memory order are read", "[files]") {
  const ag::StateDict expected = expected_under("array/");
  CHECK(expected.size() == 16);
  for (const auto& [name, values] : expected) {
    CAPTURE(name);
    const Tensor loaded = ag::load_npy(sample_file(name));
    CHECK(loaded.dtype() == values.dtype());
    CHECK(equal(loaded, values));
  }
}

DEVICE_TEST_CASE("save_npy writes the bytes that NumPy does", "[files]") {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "file";
  for (const std::string name : {"b1", "u1", "i4", "i8", "f2", "f4", "f8", "fortran-i4", "scalar", "empty"}) {
    CAPTURE(name);
    ag::save_npy(ag::load_npy(sample_file(name + ".npy")).to(device), path);
    CHECK(contents(path) == contents(sample_file(name + ".npy")));
  }
  const Tensor sliced = ag::arange(24, {.device = device}).view({2, 3, 4}).narrow(2, 1, 2).transpose(0, 1);
  ag::save_npy(sliced, path);
  CHECK(equal(ag::load_npy(path), sliced.cpu()));
  CHECK_REFUSED(ag::save_npy(sliced.to(ag::bfloat16), path), "NumPy has no bfloat16");
}

TEST_CASE("headers as other writers spell them are read", "[files]") {
  CHECK(integers(load_header(R"({"shape":(2L,),"fortran_order":True,"descr":">u2"})", "\0\1\1\0"s)) ==
        Integers{1, 256});
  const std::string header = "{'descr': 'b1', 'fortran_order': False, 'shape': (2,)}";
  CHECK(integers(load_npy_of("\x93NUMPY\2\0"s + static_cast<char>(header.size()) + "\0\0\0"s + header + "\0\7"s)) ==
        Integers{0, 1});
}

TEST_CASE("a malformed .npy file is refused with the reason", "[files]") {
  CHECK_REFUSED(load_fields("'<f4'", "(2,)"), "shape [2] needs 8 bytes and it has 4");
  CHECK_REFUSED(load_fields("'|u1'", "(3,)"), "more bytes than its shape [3] needs");
  CHECK_REFUSED(load_fields("'<f4'", "(4294967296, 4294967296)"), "overflows");
  CHECK_REFUSED(load_fields("'<f4'", "(-1,)"), "whole numbers below 2^63");
  CHECK_REFUSED(load_fields("'|O'", "(1,)"), "its type is '|O', expected one of b1, i1");
  CHECK_REFUSED(load_fields("[('a', '<f4')]", "(1,)"), "it holds records");
  CHECK_REFUSED(load_header("{'descr': '<f4'}"), "needs descr, fortran_order and shape");
  CHECK_REFUSED(load_header("{'descr: 3"), "its header is malformed");
  CHECK_REFUSED(load_npy_of("\x93NUMPY\2\0\xff\xff\xff\xff"s), "claims 4294967295 bytes");
  CHECK_REFUSED(load_npy_of("\x93NUMPY\4\0"s), "version 4");
  CHECK_REFUSED(load_npy_of("PK\3\4......arr_0.npy"), "NumPy archive (.npz)");
  CHECK_REFUSED(load_npy_of("1,2,3"), "not a .npy file");

  const std::string whole = contents(sample_file("f4.npy"));
  for (std::size_t length = 0; length < whole.size(); ++length) {
    CHECK_THROWS_AS(load_npy_of(whole.substr(0, length)), ag::FileError);
  }
}

TEST_CASE("IDX is read, plain or gzipped, whatever its name", "[files]") {
  const Tensor expected = (ag::arange(24, {ag::int32}) - 12).view({2, 3, 4});
  for (const char* const name : {"i2.idx", "two-members.idx"}) {
    CHECK(equal(ag::load_idx(sample_file(name)), expected));
    const std::string whole = contents(sample_file(name));
    for (std::size_t length = 0; length < whole.size(); ++length) {
      CHECK_THROWS_AS(load_idx_of(whole.substr(0, length)), ag::FileError);
    }
  }
  CHECK(reals(load_idx_of("\0\0\x0d\1\0\0\0\1\xbf\xc0\0\0"s)) == Reals{-1.5});
}

TEST_CASE("a malformed IDX file is refused with the reason", "[files]") {
  std::string damaged = contents(sample_file("two-members.idx"));
  damaged[damaged.size() - 6] ^= 1;
  CHECK_REFUSED(load_idx_of(damaged), "its gzip data is damaged");
  CHECK_REFUSED(load_idx_of("\0\0\x08\2\xff\xff\xff\xff\0\0\0\2"s), "more than the limit of 4 GiB");
  CHECK_REFUSED(load_idx_of("\0\0\x08\1\xff\xff\xff\xff"s), "needs 4294967295 bytes and it has 0");
  CHECK_REFUSED(load_idx_of("\0\0\x07\0"s), "its type 0x07");
  CHECK_REFUSED(load_idx_of("<html>"), "HTML page");
}
