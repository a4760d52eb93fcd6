#include "helpers.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

double error_between(const Tensor& actual, const Tensor& expected, double least_scale) {
  if (actual.shape() != expected.shape()) return INFINITY;
  const Reals a = reals(actual);
  const Reals b = reals(expected);
  double difference = 0;
  double scale = least_scale;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (!std::isfinite(a[i] - b[i])) return INFINITY;
    difference = std::max(difference, std::abs(a[i] - b[i]));
    scale = std::max(scale, std::abs(b[i]));
  }
  return difference == 0 ? 0 : difference / scale;
}

std::filesystem::path test_data(const std::string& name) {
  // A test program that was copied to another machine finds its data beside itself.
  const std::filesystem::path beside = std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
  return exists(beside) ? beside : std::filesystem::path{TESTS_SOURCE_DIR} / name;
}

const ag::StateDict& pytorch() {
  static const ag::StateDict results = [] {
    ag::StateDict all;
    for (const std::filesystem::path& file : std::filesystem::directory_iterator{test_data("pytorch")}) {
      if (file.extension() != ".safetensors") continue;
      for (const auto& [name, tensor] : ag::load(file)) {
        if (all.contains(name)) throw std::logic_error("two scripts record " + name);
        all.insert_or_assign(name, tensor);
      }
    }
    return all;
  }();
  return results;
}

ag::StateDict pytorch_under(const std::string& prefix) {
  ag::StateDict found;
  for (const auto& [name, tensor] : pytorch()) {
    if (name.starts_with(prefix)) found.insert_or_assign(name.substr(prefix.size()), tensor);
  }
  return found;
}

nn::Sequential recorded_network(ag::Device device) {
  nn::Sequential model{nn::Conv2d{1, 4, 3, {.padding = 1, .bias = false}},
                       nn::BatchNorm2d{4},
                       nn::ReLU{},
                       nn::MaxPool2d{2},
                       nn::Conv2d{4, 4, 1},
                       nn::Sequential{nn::AdaptiveAvgPool2d{1}, nn::Flatten{}, nn::Linear{4, 3}}};
  model.to(ag::float64);
  model.to(device);
  model.load_state_dict(pytorch_under("training/before/"));
  return model;
}

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "autograd-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make a temporary folder");
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}
