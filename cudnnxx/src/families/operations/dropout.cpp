#include "families/operations/dropout.hpp"

#include "classic/arguments.hpp"
#include "planner/checks.hpp"

namespace cudnnxx {

namespace detail {

using namespace operations;  // NOLINT(google-build-using-namespace): the vocabulary of every family

namespace {

class Seeding final : public Executable {
 public:
  Seeding(std::size_t size, std::uint64_t seed) : size_{size}, seed_{seed} {}

  void run(cudnnHandle_t handle, Pointers operands, void* /*workspace*/) const override {
    const auto native = create(cudnnCreateDropoutDescriptor, cudnnDestroyDropoutDescriptor);
    constexpr float any_probability = 0.5;
    check(cudnnSetDropoutDescriptor(native.get(), handle, any_probability, operands[0], size_, seed_),
          "seeding dropout");
  }

 private:
  std::size_t size_;
  std::uint64_t seed_;
};

}  // namespace

std::shared_ptr<cudnnDropoutStruct> operations::native_dropout(cudnnHandle_t handle, double probability, void* state,
                                                               std::size_t state_size) {
  auto native = create(cudnnCreateDropoutDescriptor, cudnnDestroyDropoutDescriptor);
  const auto set = state != nullptr ? cudnnRestoreDropoutDescriptor : cudnnSetDropoutDescriptor;
  check(set(native.get(), handle, static_cast<float>(probability), state, state_size, 0), "describing dropout");
  return native;
}

void operations::require_probability(double probability) {
  require(probability >= 0 && probability < 1 && static_cast<float>(probability) < 1,
          "the probability of dropout must be at least 0 and below 1, but it is {}", probability);
}

void Dropout::validate() const { require_probability(options.probability); }

std::string Dropout::to_string() const {
  return fmt::format("dropout of {}, probability {}", data.to_string(), options.probability);
}

std::size_t Dropout::mask_size() const {
  std::size_t bytes = 0;
  check(cudnnDropoutGetReserveSpaceSize(ClassicTensor{flat_if_dense(row(data.count(), CUDNN_DATA_FLOAT))}, &bytes),
        "sizing dropout's mask");
  return bytes;
}

SharedPlan Dropout::plan(HandleView handle, Pass pass, const Policy& policy, Blending blend) const {
  const std::size_t mask_bytes = mask_size();
  const std::size_t state_bytes = dropout_state_size(handle);
  const auto call = [=, probability = options.probability](const Arguments& a) {
    enum : std::size_t { from, to, mask, state };
    const auto native = native_dropout(a.handle, probability, a.data[state], state_bytes);
    const auto function = pass == Pass::forward ? cudnnDropoutForward : cudnnDropoutBackward;
    return function(a.handle, native.get(), a.tensor[from], a.data[from], a.tensor[to], a.data[to], a.data[mask],
                    mask_bytes);
  };
  const std::vector<Slot> forward{{"x", data},
                                  {"y", data, Use::write_in_place},
                                  {"mask", row(mask_bytes), Use::write},
                                  {"state", row(state_bytes), Use::write}};
  const std::vector<Slot> backward{
      {"dy", data}, {"dx", data, Use::write_in_place}, {"mask", row(mask_bytes)}, {"state", row(state_bytes)}};
  // The mask follows the order of memory, so every engine of both passes must see the data in the same one.
  const Order order = data.is_packed_as(Order::channels_last) ? Order::channels_last : Order::channels_first;
  return operations::plan(handle,
                          {.description = describe(pass, to_string()),
                           .slots = pass == Pass::forward ? forward : backward,
                           .kernels = {{.call = call}},
                           .view = [order](const Layout& layout) { return flat_if_dense(only_packed(order)(layout)); },
                           .blend = blend,
                           .kernels_blend = false,
                           .copies = order},
                          policy);
}

}  // namespace detail

std::size_t dropout_state_size(HandleView handle, Location where) {
  return detail::at(where, [&] {
    detail::require(handle.native() != nullptr, "the cuDNN handle is null");
    std::size_t bytes = 0;
    check(cudnnDropoutGetStatesSize(handle.native(), &bytes), "sizing dropout's state");
    return bytes;
  });
}

void seed_dropout_state(HandleView handle, DeviceSpan<std::byte> state, std::uint64_t seed, Location where) {
  detail::at(where, [&] {
    const std::size_t size = dropout_state_size(handle);
    const detail::Slot slot{"state", detail::row(size), detail::Use::write};
    const detail::Memory memory = Out<std::byte>{state};
    detail::check_and_run("seeding dropout", {&slot, 1}, detail::Seeding{size, seed}, handle.device(), handle,
                          {&memory, 1}, {});
  });
}

DeviceBuffer<std::byte> make_dropout_state(HandleView handle, std::uint64_t seed, Location where) {
  return detail::at(where, [&] {
    DeviceBuffer<std::byte> state{dropout_state_size(handle), handle.stream()};
    seed_dropout_state(handle, state, seed);
    return state;
  });
}

}  // namespace cudnnxx
