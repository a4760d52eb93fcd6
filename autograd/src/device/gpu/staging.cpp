#include "device/gpu/staging.hpp"

#include "device/gpu/event.hpp"

namespace autograd::detail::gpu {
namespace {

/// A fresh tensor's block may still be in use by work on the main stream, so the side stream cannot write to it. It
/// writes to a landing area, and the main stream copies from there at the speed of device memory.
class PinnedStaging final : public Staging {
 public:
  PinnedStaging(Device device, std::int64_t bytes) : context_(Context::of(device)), landing_(allocate(bytes, device)) {
    context_.use([&] {
      void* memory = nullptr;
      cx::check(cudaMallocHost(&memory, bytes), "allocating pinned memory");
      host_.reset(memory);
      side_.emplace(cx::Device{device.index()});
      uploaded_ = make_event();
      vacated_ = make_event();
      cx::check(cudaEventRecord(vacated_.get(), context_.stream()), "preparing an upload");
    });
  }
  PinnedStaging(const PinnedStaging&) = delete;
  PinnedStaging& operator=(const PinnedStaging&) = delete;
  ~PinnedStaging() override {
    const auto lock = context_.lock();
    cudaEventSynchronize(uploaded_.get());
    host_.reset();
  }

  void* host() override {
    context_.use([&] { cx::check(cudaEventSynchronize(uploaded_.get()), "waiting for an upload"); });
    return host_.get();
  }

  void upload(void* target, std::int64_t bytes) override {
    context_.use([&] {
      const auto check = [](cudaError_t status) { cx::check(status, "uploading a batch"); };
      cudaStream_t side = side_->native();
      cudaStream_t compute = context_.stream();
      check(cudaStreamWaitEvent(side, vacated_.get()));
      check(cudaMemcpyAsync(landing_->data(), host_.get(), bytes, cudaMemcpyHostToDevice, side));
      check(cudaEventRecord(uploaded_.get(), side));
      check(cudaStreamWaitEvent(compute, uploaded_.get()));
      check(cudaMemcpyAsync(target, landing_->data(), bytes, cudaMemcpyDeviceToDevice, compute));
      check(cudaEventRecord(vacated_.get(), compute));
    });
  }

 private:
  Context& context_;
  std::shared_ptr<Storage> landing_;
  Owned<void*, cudaFreeHost> host_;
  std::optional<cx::Stream> side_;
  Event uploaded_;
  Event vacated_;  ///< The main stream is done with the landing area.
};

}  // namespace

std::unique_ptr<Staging> make_staging(Device device, std::int64_t bytes) {
  return std::make_unique<PinnedStaging>(device, bytes);
}

}  // namespace autograd::detail::gpu
