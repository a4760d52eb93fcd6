// The DataLoader against PyTorch's, on one folder of JPEG files and with as many workers.

#include <sched.h>

#include <autograd/creation.hpp>
#include <autograd/data/image_folder.hpp>
#include <autograd/data/loader.hpp>
#include <autograd/math.hpp>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <system_error>

#include "loader_torch.hpp"
#include "peer.hpp"
#include "suites.hpp"

namespace bench {

namespace {

namespace ag = autograd;
namespace fs = std::filesystem;

constexpr std::int64_t batch_size = 64;
/// A whole number, so that none of PyTorch's workers, which take a batch each, idles at the end.
constexpr std::int64_t batches_per_worker = 6;
constexpr int rounds = 3;

/// JPEG files of ImageNet's usual size, 500x375 or upright, and about its mean of 110 KB.
class MadeUpFolder {
 public:
  MadeUpFolder() {
    if (mkdtemp(path_.data()) == nullptr) throw std::system_error{errno, std::generic_category(), "making " + path_};
  }
  MadeUpFolder(const MadeUpFolder&) = delete;
  MadeUpFolder& operator=(const MadeUpFolder&) = delete;
  ~MadeUpFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const std::string& fill() {
    const ag::Tensor grain = ag::randn({1, 375, 500}) * 0.08;
    const auto wave = [](std::int64_t length) { return (ag::arange(length) * ag::rand({3, 1}) * 0.2).sin(); };
    for (int i = 0; i < 128; ++i) {
      const ag::Tensor picture = wave(375).unsqueeze(2) * wave(500).unsqueeze(1) * 0.3 + 0.5 + grain;
      const fs::path folder = fs::path{path_} / std::to_string(i % 8);
      fs::create_directory(folder);
      ag::write_jpeg(i % 4 == 0 ? picture.transpose(1, 2) : picture, folder / fmt::format("{}.jpg", i), 92);
    }
    return path_;
  }

 private:
  std::string path_ = fs::temp_directory_path() / "cudnnxx-bench-XXXXXX";
};

int available_cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

/// `count` examples, spread evenly over the folder or repeating it. The peer takes the same ones.
ag::data::Subset examples_of(const ag::data::ImageFolder& folder, std::int64_t count) {
  std::vector<std::int64_t> indices(count);
  for (std::int64_t i = 0; i < count; ++i) indices[i] = i * folder.size() / count;
  return {folder, std::move(indices)};
}

/// A new loader each time, since an old one would have worked ahead while the peer was timed. PyTorch keeps its
/// workers.
double epoch_ms(const ag::data::SharedDataset& examples, const ag::data::DataLoaderOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  ag::data::DataLoader loader{examples, options};
  while (loader.epoch() == 0) static_cast<void>(loader.next());
  ag::cuda::synchronize(*options.device);
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

void loader(const Context& context) {
  if (!ag::is_supported(ag::ImageFormat::jpeg))
    return context.report.note("loader: left out, as it needs libjpeg-turbo");
  MadeUpFolder made_up;
  const std::string folder = context.pictures.empty() ? made_up.fill() : context.pictures;
  const ag::data::ImageFolder centred{folder};
  const ag::data::ImageFolder cropped{folder, {.random_crop = ag::data::RandomResizedCrop{}}};
  const ag::Device device = ag::default_device();
  const int workers = context.workers.value_or(available_cores());
  const std::int64_t count = workers * batches_per_worker * batch_size;

  const Peer peer{{"python3", "-c", loader_torch, folder, to_string(device), std::to_string(workers),
                   std::to_string(batch_size), std::to_string(count)}};
  const std::optional<std::string> versions = peer.read();
  if (!versions)
    return context.report.note("loader: left out, as python3 has no PyTorch and torchvision for this device");
  context.report.begin(
      "loader", fmt::format("{} pictures to normalised float32 224x224 on {}, with {} workers, against {}", count,
                            device, workers, *versions));

  for (const bool training : {true, false}) {
    const ag::data::SharedDataset examples = examples_of(training ? cropped : centred, count);
    const ag::data::DataLoaderOptions options{
        .batch_size = batch_size,
        .shuffle = true,
        .num_workers = workers,
        .device = device,
        .transform = {{.random_flip = training, .mean = {0.485, 0.456, 0.406}, .std = {0.229, 0.224, 0.225}}}};
    for (const char* const decoder : {"Pillow", "torchvision.io"}) {
      const std::string name = fmt::format("{}, against {}", training ? "random crop" : "centre crop", decoder);
      std::vector<double> ours, theirs;
      for (int round = 0; round < rounds; ++round) {
        theirs.push_back(std::stod(peer.ask(fmt::format("{} {}", training ? "random" : "centre", decoder))));
        ours.push_back(epoch_ms(examples, options));
      }
      Row row{.name = name, .ours = Timing::of(ours), .baseline = Timing::of(theirs)};
      row.engine = fmt::format("{:.0f} pictures/s", 1000 * static_cast<double>(count) / row.ours.ms);
      row.baseline_engine = fmt::format("{:.0f} pictures/s", 1000 * static_cast<double>(count) / row.baseline.ms);
      context.report.add(row);
    }
  }
  context.report.summarise();
}

}  // namespace bench
