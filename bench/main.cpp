#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <map>

#include <cudnnxx/plan_cache.hpp>
#include <cudnnxx/version.hpp>

#include "problems.hpp"
#include "step.hpp"
#include "suites.hpp"

namespace {

using namespace bench;  // NOLINT(google-build-using-namespace): this is the namespace's main function

struct Suite {
  void (*run)(const Context&);
  bool needs_gpu = true;
};

// clang-format off
const std::map<std::string, Suite> suites{
    {"attention", {attention}},
    {"batchnorm", {batchnorm}},
    {"conv", {conv}},
    {"microbatch", {microbatch}},
    {"numerics", {numerics}},
    {"overhead", {.run = overhead, .needs_gpu = false}},
    {"tradeoff", {tradeoff}},
#ifdef BENCH_WITH_AUTOGRAD
    {"kernels", {engine_kernels}},
    {"fusion", {fusion}},
    {"loader", {.run = loader, .needs_gpu = false}},
#endif
};
// clang-format on
const std::map<std::string, Precision> precisions{
    {"fp32", Precision::fp32}, {"tf32", Precision::tf32}, {"fp16", Precision::fp16}, {"bf16", Precision::bf16}};

struct Arguments {
  std::vector<std::string> suites{"conv", "microbatch", "batchnorm", "overhead"};
  bool json = false;
  bool list = false;
  bool eager = false;
  std::string problems, network, dtype, format, cache, pictures;
  std::string slices = "powers-of-two";
  std::optional<std::size_t> workspace_mib;
  std::optional<int> workers;
  std::vector<std::string> attentions;
};

void declare(CLI::App& app, Arguments& a) {
  app.add_option("suite", a.suites, "The suites to run")->check(CLI::IsMember(suites))->capture_default_str();
  app.add_flag("--json", a.json, "Print one JSON object a line");
  auto* problems =
      app.add_option("--problems", a.problems,
                     "Your convolutions, as CSV with the header n,c,h,w,k,r,s,pad_h,pad_w,stride_h,stride_w; "
                     "optional are name, groups, dilation, d, t, pad_d, stride_d, dtype and format")
          ->type_name("FILE");
  app.add_option("--network", a.network, "A built-in set of convolutions")
      ->check(CLI::IsMember({"resnet50", "alexnet"}))
      ->excludes(problems);
  app.add_flag("--list", a.list, "Print the convolutions as CSV, and run nothing");
  app.add_flag("--eager", a.eager, "Time plain launches, not CUDA graphs, so that a slow call on the host shows");
  app.add_option("--dtype", a.dtype, "The element type of convolutions that name none")
      ->check(CLI::IsMember(precisions));
  app.add_option("--format", a.format, "The memory format of those")->check(CLI::IsMember({"nchw", "nhwc"}));
  app.add_option("--workspace", a.workspace_mib, "The workspace limit in MiB")->check(CLI::Range(0, 1 << 20));
  app.add_option("--slices", a.slices, "The slice sizes for micro-batching")
      ->check(CLI::IsMember({"powers-of-two", "all"}))
      ->capture_default_str();
  app.add_option("--attention", a.attentions, "Your attention for inference, causal from the last key; may be repeated")
      ->type_name("BATCH,HEADS,KV_HEADS,QUERIES,KEYS,HEAD_SIZE[,PAGE]")
      ->allow_extra_args(false);
  app.add_option("--cache", a.cache, "A plan cache to keep the searches' timings and the kernels in")
      ->type_name("FILE");
  app.add_option("--pictures", a.pictures, "The loader's folder of class folders [made-up JPEG files]")
      ->type_name("DIR");
  app.add_option("--workers", a.workers, "The loader's workers [one for each core]")->check(CLI::Range(1, 1024));
}

std::vector<Layer> chosen_layers(const Arguments& a) {
  if (!a.problems.empty()) {
    const auto [layers, unused] = read_problems(a.problems);
    if (!unused.empty()) fmt::print(stderr, "notice: {}: not used: {}\n", a.problems, fmt::join(unused, ", "));
    return layers;
  }
  if (a.network.empty() && !a.list) return {};
  return a.network == "alexnet" ? alexnet() : resnet50();
}

std::optional<Gpu> open_gpu(const Report& report, bool eager) {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    report.note(
        fmt::format("There is no GPU ({}), so only what runs on the host is measured.", cudaGetErrorString(status)));
    return std::nullopt;
  }
  cudaDeviceProp properties{};
  cx::check(cudaGetDeviceProperties(&properties, cx::Device::current().index()), "reading the GPU's properties");
  report.note(fmt::format("{}, cuDNN {}", std::string_view{properties.name}, cx::loaded_cudnn_version()));
  return std::optional<Gpu>{std::in_place, eager};
}

void run(const Arguments& a) {
  const std::vector<Layer> layers = chosen_layers(a);
  if (a.list) return fmt::print("{}", to_csv(layers));

  std::vector<AttentionShape> attentions(a.attentions.size());
  std::ranges::transform(a.attentions, attentions.begin(), AttentionShape::parse);

  Report report{a.json};
  const std::optional<Gpu> gpu = open_gpu(report, a.eager);
  cx::PlanCache cache{{.file = a.cache}};
  Context context{.report = report,
                  .gpu = gpu ? &*gpu : nullptr,
                  .cache = &cache,
                  .layers = layers,
                  .slices = a.slices == "all" ? cx::MicroBatch::all : cx::MicroBatch::powers_of_two,
                  .pictures = a.pictures,
                  .workers = a.workers,
                  .attentions = attentions};
  if (!a.dtype.empty()) context.precision = precisions.at(a.dtype);
  if (!a.format.empty()) context.channels_last = a.format == "nhwc";
  if (a.workspace_mib) context.workspace_limit = *a.workspace_mib << 20;

  for (const std::string& name : a.suites) {
    if (const Suite& suite = suites.at(name); gpu || !suite.needs_gpu) {
      suite.run(context);
    } else {
      report.note(name + ": left out, as it needs a GPU");
    }
  }
  if (!a.cache.empty())
    report.note(fmt::format("plan cache: {} problems had to be timed", cache.statistics().searches));
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app{"Microbenchmarks of cudnnxx, each beside raw cuDNN calls in the same process."};
  Arguments arguments;
  declare(app, arguments);
#ifdef BENCH_WITH_AUTOGRAD
  add_step_command(app);
#endif
  CLI11_PARSE(app, argc, argv);
  if (app.get_subcommands().empty()) run(arguments);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
