#include "planner/cache.hpp"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include "base/layouts.hpp"
#include "convolution_case.hpp"
#include "families/convolution/plan.hpp"
#include "profile.hpp"

namespace detail = cudnnxx::detail;
namespace fs = std::filesystem;

namespace {

/// A cache file in a folder of its own, and the warnings about it.
struct CacheFile {
  CacheFile() { fs::create_directories(folder); }
  CacheFile(const CacheFile&) = delete;
  ~CacheFile() { fs::remove_all(folder); }

  cx::PlanCacheOptions options(std::size_t capacity = 1000) {
    return {capacity, path, [this](std::string_view warning) { warnings.emplace_back(warning); }};
  }
  [[nodiscard]] std::string read() const {
    std::ifstream stream{path};
    return {std::istreambuf_iterator{stream}, {}};
  }
  void write(std::string_view text) const { std::ofstream{path} << text; }

  fs::path folder = fs::temp_directory_path() / fmt::format("cudnnxx-cache-test-{}", getpid());
  fs::path path = folder / "plans";
  std::vector<std::string> warnings;
};

const detail::Measurements some{{"eng1:k2=3", 1024, {0.125, 0.01}}, {"2 x 8 by eng0", 0, {1.0 / 3, 1e-5}}};

detail::ConvolutionProblem problem_of(std::int64_t batch) {
  const detail::Layout image = detail::packed(CUDNN_DATA_HALF, cx::Order::channels_last, {batch, 16, 8, 8});
  return {cx::Direction::forward, detail::Access::erased(cx::ConvolutionDescriptor<float>{}), image,
          detail::packed(CUDNN_DATA_HALF, cx::Order::channels_last, {16, 16, 1, 1}), image};
}

int in_child_process(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child != 0) return child;
  work();
  _exit(0);
}

bool succeeded(int child) {
  int status = 1;
  return waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

TEST_CASE("problems that differ in any way have different keys") {
  std::set<std::string> keys;
  const auto is_new = [&](auto change) {
    detail::ConvolutionProblem problem = problem_of(4);
    cx::Policy policy;
    detail::Platform platform{"H100", 132, 91900};
    change(problem, policy, platform);
    return keys.insert(cache_key(problem.to_string(), policy, platform)).second;
  };
#define CHECK_NEW_KEY(...)                                                                                          \
  CHECK(is_new([]([[maybe_unused]] auto& problem, [[maybe_unused]] auto& policy, [[maybe_unused]] auto& platform) { \
    __VA_ARGS__;                                                                                                    \
  }))
  CHECK_NEW_KEY();
  CHECK_NEW_KEY(problem.direction = cx::Direction::backward_data);
  CHECK_NEW_KEY(problem.input = detail::packed(CUDNN_DATA_BFLOAT16, cx::Order::channels_last, {4, 16, 8, 8}));
  CHECK_NEW_KEY(problem.input = detail::packed(CUDNN_DATA_HALF, cx::Order::channels_first, {4, 16, 8, 8}));
  CHECK_NEW_KEY(problem.input =
                    detail::packed(CUDNN_DATA_HALF, cx::Order::channels_last, {4, 16, 8, 8}, cx::Alignment{2}));
  CHECK_NEW_KEY(
      problem.output = {CUDNN_DATA_HALF, problem.input.dims(), cx::Dims<4>{2048, 1, 256, 32}, cx::Alignment{}});
  CHECK_NEW_KEY(
      problem.output = {CUDNN_DATA_HALF, problem.input.dims(), cx::Dims<4>{4096, 1, 256, 32}, cx::Alignment{}});
  CHECK_NEW_KEY(problem.filter = detail::packed(CUDNN_DATA_HALF, cx::Order::channels_last, {16, 16, 1, 3}));
  CHECK_NEW_KEY(problem.convolution.compute = CUDNN_DATA_HALF);
  CHECK_NEW_KEY(problem.convolution.padding[1] = 1);
  CHECK_NEW_KEY(problem.convolution.padding_end[1] = 1);
  CHECK_NEW_KEY(problem.convolution.stride[0] = 2);
  CHECK_NEW_KEY(problem.convolution.dilation[0] = 2);
  CHECK_NEW_KEY(problem.convolution.groups = 2);
  CHECK_NEW_KEY(problem.convolution.mode = cx::ConvolutionMode::convolution);
  CHECK_NEW_KEY(problem.blend.alpha = 1.0000001);
  CHECK_NEW_KEY(problem.blend.beta = 1);
  CHECK_NEW_KEY(policy.workspace_limit = 1 << 20);
  CHECK_NEW_KEY(policy.workspace_limit = (1 << 20) + 1);
  CHECK_NEW_KEY(policy.deterministic = true);
  CHECK_NEW_KEY(policy.allow_tf32 = true);
  CHECK_NEW_KEY(policy.allow_fft = false);
  CHECK_NEW_KEY(policy.allow_winograd = false);
  CHECK_NEW_KEY(policy.allow_winograd_nonfused = true);
  CHECK_NEW_KEY(policy.allow_reduced_precision_reduction = true);
  CHECK_NEW_KEY(policy.exclude = {"eng1"});
  CHECK_NEW_KEY(policy.search = cx::Search::timed);
  CHECK_NEW_KEY(policy.micro_batch = cx::MicroBatch::powers_of_two);
  CHECK_NEW_KEY(policy.micro_batch = cx::MicroBatch::all);
  CHECK_NEW_KEY(platform.gpu = "H200");
  CHECK_NEW_KEY(platform.multiprocessors = 16);
  CHECK_NEW_KEY(platform.cudnn_version = 91400);
  CHECK(detail::cache_key("a\tb\n%", {}, {}).starts_with("a%09b%0a%25 |"));
}

TEST_CASE("a cache hands a plan out again, and stays bounded") {
  cx::PlanCache cache{{.capacity = 3}};
  const auto plan = [&](std::int64_t batch) {
    return plan_convolution(testing::recorded_h100(), problem_of(batch), {.cache = &cache});
  };
  const detail::SharedPlan favourite = plan(100);
  for (int batch = 1; batch <= 10; ++batch) {
    static_cast<void>(plan(batch));
    CHECK(plan(100) == favourite);
  }
  CHECK(cache.statistics().plans == 3);
  CHECK(cache.statistics().hits == 10);
  CHECK(cache.statistics().misses == 11);
  CHECK_THROWS_AS(cx::PlanCache{{.capacity = 0}}, cx::InvalidArgument);
}

TEST_CASE("timings survive in the file, which stays bounded") {
  CacheFile file;
  file.path = file.folder / "new" / "folder" / "plans";
  detail::CacheState early{file.options()};
  detail::CacheState writer{file.options(2)};
  for (const char* key : {"a", "b", "c"}) writer.store_measurements(key, some);

  CHECK(early.find_measurements("c") == some);
  CHECK(early.find_measurements("a").empty());
  CHECK(detail::CacheState{file.options()}.statistics().timings == 2);
  CHECK(file.warnings.empty());
}

TEST_CASE("a file of format 1 reads") {
  CacheFile file;
  file.write("cudnnxx plan cache 1\na key\teng1:k2=3\t1024\t0.125\t0.01\nend 1e79d8446212225f\n");
  CHECK(detail::CacheState{file.options()}.find_measurements("a key") == detail::Measurements{some.front()});
}

TEST_CASE("a damaged file is ignored with one warning, and replaced") {
  CacheFile file;
  detail::CacheState{file.options()}.store_measurements("old", some);
  const std::string whole = file.read();
  std::vector<std::string> damaged{whole + "more", std::string{whole}.replace(whole.find("1024"), 4, "1025")};
  for (std::size_t size = 1; size < whole.size(); ++size) damaged.push_back(whole.substr(0, size));

  for (const std::string& text : damaged) {
    INFO(text);
    file.write(text);
    file.warnings.clear();
    detail::CacheState cache{file.options()};
    REQUIRE(cache.find_measurements("old").empty());
    REQUIRE(file.warnings.size() == 1);
    REQUIRE_THAT(file.warnings[0], ContainsSubstring("damaged"));
  }
  detail::CacheState{file.options()}.store_measurements("new", some);
  CHECK(detail::read_cache_file(file.path) == detail::CacheEntries{{"new", some}});
}

TEST_CASE("a file whose line ends were converted is named as such") {
  CacheFile file;
  file.write("cudnnxx plan cache 1\r\na key\teng1:k2=3\t1024\t0.125\t0.01\r\nend 1e79d8446212225f\r\n");
  CHECK(detail::CacheState{file.options()}.find_measurements("a key").empty());
  CHECK_THAT(file.warnings.at(0), ContainsSubstring("changed to CRLF"));
}

TEST_CASE("someone else's file, or a newer release's, is left as it is") {
  CacheFile file;
  const std::string text = GENERATE("my thesis\n", "cudnnxx plan cache 2\nsomething new\n");
  file.write(text);
  detail::CacheState cache{file.options()};
  cache.store_measurements("key", some);
  CHECK(cache.find_measurements("key") == some);
  CHECK(file.read() == text);
  REQUIRE(file.warnings.size() == 1);
  CHECK_THAT(file.warnings[0], ContainsSubstring("ignored and left as it is"));
}

TEST_CASE("a file that cannot be written costs a warning and nothing else") {
  CacheFile file;
  detail::CacheState{file.options()}.store_measurements("old", some);
  const std::string whole = file.read();
  CHECK(succeeded(in_child_process([&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit full_disk{whole.size(), whole.size()};
    setrlimit(RLIMIT_FSIZE, &full_disk);
    detail::CacheState{file.options()}.store_measurements("new", some);
    if (file.warnings.size() != 1) _exit(1);
  })));
  CHECK(file.read() == whole);

  file.path = file.folder;
  detail::CacheState{file.options()}.store_measurements("key", some);
  CHECK_THAT(file.warnings.at(0), ContainsSubstring("not a regular file"));
}

TEST_CASE("processes and threads that share a file lose no entry") {
  CacheFile file;
  const auto add_entries = [&](detail::CacheState& cache, int writer) {
    for (int i = 0; i < 15; ++i) cache.store_measurements(fmt::format("{} {}", writer, i), some);
  };
  const int child = in_child_process([&] {
    detail::CacheState cache{file.options()};
    add_entries(cache, 0);
  });
  detail::CacheState shared{file.options()};
  {
    const std::jthread first{[&] { add_entries(shared, 1); }};
    const std::jthread second{[&] { add_entries(shared, 2); }};
  }
  CHECK(succeeded(child));
  CHECK(detail::read_cache_file(file.path).size() == 45);
  CHECK(file.warnings.empty());
}

TEST_CASE("with a warm file, nothing is timed and the plan is the same", "[gpu][cache]") {
  NEEDS_GPU();
  CacheFile file;
  const cx::MicroBatch slices = GENERATE(cx::MicroBatch::undivided, cx::MicroBatch::powers_of_two);
  const auto problem = testing::convolution_case<cx::half, cx::NCHW>({8, 32, 20, 20}, {32, 32, 3, 3});
  const auto plan_with = [&](cx::PlanCache& cache) {
    return problem.plan<cx::Direction::forward>(
        {.workspace_limit = 200 << 10, .search = cx::Search::timed, .micro_batch = slices, .cache = &cache});
  };
  cx::PlanCache cold{file.options()};
  const auto first = plan_with(cold);
  CHECK(cold.statistics().searches > 0);

  cx::PlanCache warm{file.options()};
  const auto second = plan_with(warm);
  CHECK(warm.statistics().searches == 0);
  CHECK(second.to_string() == first.to_string());
  CHECK(problem.error(second) <= testing::tolerance<cx::half>());
  CHECK(file.warnings.empty());
}
