#include "files.hpp"

#include <autograd/io/safetensors.hpp>
#include <fstream>
#include <iterator>

std::string contents(const std::filesystem::path& path) {
  std::ifstream file{path, std::ios::binary};
  return {std::istreambuf_iterator<char>{file}, {}};
}

std::filesystem::path put(const std::filesystem::path& path, const std::string& bytes) {
  create_directories(path.parent_path());
  std::ofstream{path, std::ios::binary} << bytes;
  return path;
}

std::filesystem::path sample_file(const std::string& name) { return test_data("files") / name; }

ag::StateDict expected_under(const std::string& prefix) {
  ag::StateDict found;
  for (const auto& [name, tensor] : ag::load(sample_file("expected.safetensors"))) {
    if (name.starts_with(prefix)) found.insert_or_assign(name.substr(prefix.size()), tensor);
  }
  return found;
}
