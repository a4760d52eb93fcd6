#include "generator/code.hpp"

#include <array>

#include <cudnnxx/detail/nvrtc.hpp>

#include "base/hash.hpp"
#include "planner/cache.hpp"
#include "planner/checks.hpp"

namespace cudnnxx::detail::generator {

namespace {

class WrittenKernel final : public Executable {
 public:
  WrittenKernel(const std::string& code, std::int64_t threads, std::vector<std::int64_t> sizes, const Target& target)
      : threads_{threads}, sizes_{std::move(sizes)} {
    if (target.handle != nullptr) kernel_ = library_.emplace(code).kernel("run");
  }

  void run(cudnnHandle_t handle, Pointers operands, void* /*workspace*/) const override {
    std::array<void*, max_slots> parameters;
    auto* next = parameters.data();
    for (void* const& operand : operands) *next++ = const_cast<void**>(&operand);
    for (const std::int64_t& size : sizes_) *next++ = const_cast<std::int64_t*>(&size);
    launch(kernel_, threads_, parameters, HandleView{handle}.stream().native());
  }

 private:
  std::int64_t threads_;
  std::vector<std::int64_t> sizes_;
  std::optional<KernelLibrary> library_;
  cudaKernel_t kernel_ = nullptr;
};

}  // namespace

std::string code_for(const std::string& source, const Target& target) {
  if (target.cache == nullptr) return compile_cuda(source, target.architecture);
  const std::string name = fmt::format("source {:016x}", stable_hash(source));
  if (const auto kept = target.cache->find_shared<std::string>(target, name)) return *kept;
  std::optional code = target.cache->find_built(target, name);
  if (code) {
    target.cache->count_load();
  } else {
    code = compile_cuda(source, target.architecture);
    target.cache->store_built(target, name, *code);
  }
  target.cache->store_shared(target, name, std::make_shared<std::string>(*code));
  return *code;
}

void launch(cudaKernel_t kernel, std::int64_t threads, std::span<void*> parameters, cudaStream_t stream) {
  const auto blocks = static_cast<unsigned>((threads + block_size - 1) / block_size);
  launch_kernel(kernel, blocks, block_size, parameters.data(), stream);
}

SharedExecutable written_kernel(const std::string& source, std::int64_t threads, std::vector<std::int64_t> sizes,
                                const Target& target) {
  return std::make_shared<WrittenKernel>(code_for(source, target), threads, std::move(sizes), target);
}

}  // namespace cudnnxx::detail::generator
