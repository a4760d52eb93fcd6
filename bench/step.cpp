#include "step.hpp"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <autograd/backends.hpp>
#include <autograd/compile.hpp>
#include <autograd/creation.hpp>
#include <autograd/distributed/data_parallel.hpp>
#include <autograd/io/safetensors.hpp>
#include <chrono>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "peer.hpp"
#include "report.hpp"
#include "step_torch.hpp"
#include "workloads.hpp"

namespace bench {
namespace {

namespace ag = autograd;
using Json = nlohmann::ordered_json;
using Step = ag::Compiled<Workload::Step>;

struct Arguments {
  std::string workload;
  std::string dtype;
  std::string cache;
  int steps = 0;
  bool assume_static = false;
  bool fp8 = false;
  bool json = false;
  bool benchmark = false;
  bool peer = false;
  bool curve = false;
  bool profile = false;
  bool distributed = false;
};

enum class Until : std::uint8_t { launched, done };

double seconds_of(const std::function<void()>& body, Until until = Until::done) {
  ag::cuda::synchronize();
  const auto start = std::chrono::steady_clock::now();
  body();
  if (until == Until::done) ag::cuda::synchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// What the PyTorch script prints for `mode`.
Json ask_pytorch(const Arguments& a, const std::vector<std::string>& mode) {
  std::vector<std::string> command{"python3", "-c", std::string{step_torch}, a.workload, a.dtype};
  command.insert(command.end(), mode.begin(), mode.end());
  const std::optional<std::string> answer = Peer{command}.read();
  if (!answer)
    throw std::runtime_error{"PyTorch gave no result; python3 needs torch with CUDA, torchvision and safetensors"};
  return Json::parse(*answer);
}

Json time_steps(const Arguments& a, const Workload& workload, Step& compiled) {
  const auto step = [&] {
    const ag::Tensor result = compiled(workload.inputs, workload.labels);
    if (workload.decodes) static_cast<void>(result.item<std::int64_t>());
  };
  const double first = seconds_of(step);
  ag::cuda::reset_peak_memory_stats();
  std::vector<double> samples(9);
  for (double& ms : samples) {
    const auto batch = [&] {
      for (int i = 0; i < a.steps; ++i) step();
    };
    ms = seconds_of(batch) * 1e3 / a.steps;
  }
  const Timing timing = Timing::of({samples.begin() + 2, samples.end()});
  for (double& ms : samples) ms = seconds_of(step, Until::launched) * 1e3;
  return {{"ms", timing.ms},
          {"spread", timing.spread},
          {"host_ms", Timing::of(samples).ms},
          {"first_step_s", first},
          {"peak_gib", static_cast<double>(ag::cuda::max_memory_allocated()) / (1 << 30)}};
}

/// Trains from the weights and the batch that PyTorch started from.
Json follow_curve(const Arguments& a, const Workload& workload, Step& compiled) {
  const auto file = std::filesystem::temp_directory_path() / fmt::format("cudnnxx-curve-{}.safetensors", getpid());
  const std::vector<double> theirs = ask_pytorch(a, {"curve", file}).at("losses");
  ag::StateDict start = ag::load(file);
  std::filesystem::remove(file);
  workload.inputs.copy_(start.at("inputs").to(workload.inputs.device()));
  workload.labels.copy_(start.at("labels").to(workload.labels.device()));
  start.erase("inputs");
  start.erase("labels");
  workload.model->load_state_dict(start);

  std::vector<double> ours;
  double largest = 0;
  for (const double loss : theirs) {
    ours.push_back(compiled(workload.inputs, workload.labels).item<double>());
    const double difference = std::abs(ours.back() - loss) / loss;
    if (!(difference <= largest)) largest = difference;
  }
  return {{"largest_relative_difference", largest}, {"losses", ours}, {"pytorch_losses", theirs}};
}

Json measure(const Arguments& a) {
  Workload workload =
      make_workload(a.workload, {.dtype = a.dtype == "float16" ? ag::float16 : ag::bfloat16, .fp8 = a.fp8},
                    ag::Device::cuda(), !a.curve);
  if (a.curve && !workload.trains) throw std::runtime_error{"--curve needs a workload that trains"};
  std::optional<ag::distributed::ProcessGroup> group;
  std::optional<ag::distributed::DataParallel> parallel;
  if (a.distributed) {
    group.emplace(ag::distributed::ProcessGroupOptions{.backend = ag::distributed::Backend::nccl});
    parallel.emplace(*workload.model, *group);
  }
  Step compiled{workload.step, {.assume_static = a.assume_static || workload.decodes}};
  Json figures = a.curve ? follow_curve(a, workload, compiled) : time_steps(a, workload, compiled);
  if (a.profile) {
    const ag::Profile profile = compiled.profile();
    for (const ag::Profile::Step& step : profile.steps) fmt::print(stderr, "{:8.4f} ms  {}\n", step.ms, step.line);
    fmt::print(stderr, "\n{}\n", profile.table());
  }
  return figures;
}

void run(Arguments a) {
  if (!ag::cuda::is_available()) throw std::runtime_error{"step needs a GPU: " + ag::cuda::why_unavailable()};
  if (a.dtype.empty()) a.dtype = a.workload == "infer" ? "float16" : "bfloat16";
  // A run starts on an idle GPU, so it is long enough for the host's first call to count for little.
  if (a.steps == 0) a.steps = a.workload == "resnet50" || a.workload == "gpt2" || a.workload == "llama" ? 50 : 200;
  ag::backends::cudnn = {.benchmark = a.benchmark, .cache_file = a.cache};
  ag::manual_seed(0);

  Json result{{"workload", a.workload}, {"dtype", a.dtype}, {"gpu", ag::cuda::get_device_name()}};
  if (a.fp8) result["fp8"] = true;
  result.update(measure(a));
  if (a.peer) {
    ag::cuda::empty_cache();
    const Json theirs = ask_pytorch(a, {"time", std::to_string(a.steps)});
    for (const auto& [key, value] : theirs.items()) result["pytorch_" + key] = value;
    result["speed_up"] = theirs.at("ms").get<double>() / result.at("ms").get<double>();
  }
  if (a.json) return fmt::print("{}\n", result.dump());
  for (const auto& [key, value] : result.items()) {
    const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
    fmt::print("{:<22} {}\n", key, value.is_number() ? fmt::format("{:.4g}", value.get<double>()) : text);
  }
}

}  // namespace

void add_step_command(CLI::App& app) {
  const auto a = std::make_shared<Arguments>();
  CLI::App& step = *app.add_subcommand("step", "Time a whole compiled step of a network");
  step.add_option("workload", a->workload, "The network and its batch")
      ->check(CLI::IsMember(workload_names()))
      ->required();
  step.add_option("--dtype", a->dtype, "The half type; by default bfloat16, and float16 for infer")
      ->transform(CLI::Transformer(std::map<std::string, std::string>{{"fp16", "float16"}, {"bf16", "bfloat16"}})
                      .description(""))
      ->check(CLI::IsMember({"float16", "bfloat16"}));
  step.add_option("--steps", a->steps,
                  "The steps in each timed run; by default 200, and 50 for resnet50, gpt2 and llama")
      ->check(CLI::PositiveNumber);
  step.add_flag("--assume-static", a->assume_static, "Compile with assume_static, so that a step records nothing");
  step.add_flag("--fp8", a->fp8, "Train our linear layers in FP8; the peer keeps to the half type");
  step.add_flag("--json", a->json, "Print one JSON object");
  step.add_flag("--benchmark", a->benchmark, "Choose cuDNN's and cuBLASLt's engines by timing them");
  step.add_option("--cache", a->cache, "A plan cache to keep those timings in")->type_name("FILE");
  step.add_flag("--profile", a->profile, "Print the rewritten trace and the time of each op to standard error");
  step.add_flag("--distributed", a->distributed, "Average the gradients through NCCL, in a group of one");
  auto* peer = step.add_flag("--peer", a->peer, "Then time PyTorch: torch.compile, with the step in one CUDA graph");
  step.add_flag("--curve", a->curve, "Time nothing, and compare 50 losses with eager PyTorch's")->excludes(peer);
  step.callback([a] { run(*a); });
}

}  // namespace bench
