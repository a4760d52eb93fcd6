// Checks that a plan cache from the first release opens whole, and that its timings are used.
//
// Usage: PROGRAM FILE            the check, which works on a copy
//        PROGRAM --write FILE    adds this GPU's and this cuDNN's timings to FILE; how plans.cache was made

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <vector>

#include "cases.hpp"

namespace {

namespace fs = std::filesystem;

/// The engine of each of a few timed plans.
std::vector<std::string> plan_all(cx::HandleView handle, cx::PlanCache& cache) {
  const cx::TensorDescriptor<cx::half, cx::NHWC> input{{.n = 8, .c = 32, .h = 20, .w = 20}};
  const cx::FilterDescriptor<cx::half, cx::NHWC> filter{{.k = 32, .c = 32, .r = 3, .s = 3}};
  const cx::ConvolutionDescriptor<float> convolution{{.padding = {1, 1}}};
  const cx::Policy timed{.workspace_limit = 1 << 20, .search = cx::Search::timed, .cache = &cache};
  const cx::Policy sliced{.workspace_limit = 1 << 20, .micro_batch = cx::MicroBatch::powers_of_two, .cache = &cache};
  return {cx::plan_forward(handle, convolution, input, filter, timed).engine(),
          cx::plan_backward_data(handle, convolution, input, filter, sliced).engine(),
          cx::plan_forward(handle, cx::PoolingDescriptor{input, {.window = {2, 2}}}, timed).engine(),
          cx::plan_backward(handle, cx::SoftmaxDescriptor{input}, timed).engine()};
}

/// The lines between the first and the last.
std::vector<std::string> entries_of(const fs::path& file) {
  std::ifstream stream{file};
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  expect(lines.size() > 2);
  return {lines.begin() + 1, lines.end() - 1};
}

/// How the keys of this GPU and this cuDNN end.
std::string platform_of(cx::Device device) {
  cudaDeviceProp gpu{};
  cx::check(cudaGetDeviceProperties(&gpu, device.index()), "reading the GPU's name");
  return fmt::format("| {}, {} SMs | cuDNN {}\t", gpu.name, gpu.multiProcessorCount, cudnnGetVersion());
}

cx::PlanCacheOptions without_warnings(const fs::path& file) {
  return {.file = file, .on_warning = [](std::string_view warning) { throw std::logic_error{std::string{warning}}; }};
}

void check_use(cx::HandleView handle, const fs::path& file) {
  const std::vector<std::string> before = entries_of(file);
  const auto recorded = [&](const std::string& text) {
    return std::ranges::any_of(before, [&](const std::string& line) { return line.find(text) != std::string::npos; });
  };
  cx::PlanCache cache{without_warnings(file)};
  const std::vector<std::string> engines = plan_all(handle, cache);
  const std::vector<std::string> after = entries_of(file);
  if (recorded(platform_of(handle.device()))) {
    expect(cache.statistics().searches == 0 && after == before);
    for (const std::string& engine : engines) expect(recorded("\t" + engine + "\t"));
  } else {
    std::puts("# the file has no timings for this GPU and cuDNN, so it must gain some and lose none");
    expect(cache.statistics().searches > 0 && after.size() > before.size());
    expect(std::equal(before.begin(), before.end(), after.begin()));
  }
}

}  // namespace

int main(int argc, char** argv) {
  Cases cases;
  if (argc == 3 && std::string_view{argv[1]} == "--write") {
    cases.on_gpu("the file is written", [&](cx::HandleView handle) {
      cx::PlanCache cache{without_warnings(argv[2])};
      plan_all(handle, cache);
    });
    return cases.finish();
  }
  if (argc != 2) {
    std::fputs("usage: PROGRAM [--write] FILE\n", stderr);
    return 2;
  }

  const fs::path folder = fs::temp_directory_path() / fmt::format("cudnnxx-released-plans-{}", getpid());
  const fs::path file = folder / "plans.cache";
  cases.anywhere("the plan cache opens whole", [&] {
    fs::create_directories(folder);
    fs::copy_file(argv[1], file, fs::copy_options::overwrite_existing);
    expect(cx::PlanCache{without_warnings(file)}.statistics().timings == entries_of(file).size());
  });
  cases.on_gpu("its timings are used on their own platform, and kept on another",
               [&](cx::HandleView handle) { check_use(handle, file); });
  fs::remove_all(folder);
  return cases.finish();
}
