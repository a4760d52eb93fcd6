// Errors, handles, buffers, and the checks before a run.

#include <array>
#include <random>
#include <thread>

#include "base/layouts.hpp"
#include "convolution_case.hpp"
#include "planner/checks.hpp"

namespace detail = cudnnxx::detail;
using testing::convolution_case, testing::gpu;

namespace {

/// Checks x, y and a workspace of 256 bytes at made-up addresses, which are never read.
void check_addresses(const detail::Layout& layout, std::array<std::uintptr_t, 3> addresses,
                     std::array<std::size_t, 3> sizes, detail::Use use = detail::Use::write) {
  const auto memory = [&](int i) { return detail::Memory{reinterpret_cast<void*>(addresses[i]), sizes[i], true}; };
  detail::check_extents("copy", std::vector<detail::Slot>{{"x", layout}, {"y", layout, use}},
                        std::array{memory(0), memory(1)},
                        cx::DeviceSpan{reinterpret_cast<std::byte*>(addresses[2]), sizes[2]}, 256);
}

}  // namespace

TEST_CASE("a status becomes the matching exception, with the caller's line") {
  CHECK_NOTHROW(cx::check(CUDNN_STATUS_SUCCESS, "asking"));
  CHECK_THROWS_AS(cx::check(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "asking"), cx::InvalidArgument);
  CHECK_THROWS_AS(cx::check(CUDNN_STATUS_NOT_SUPPORTED_LAYOUT, "asking"), cx::NotSupported);
  CHECK_THROWS_AS(cx::check(CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, "asking"), cx::OutOfMemory);
  CHECK_THROWS_AS(cx::check(cudaErrorMemoryAllocation, "asking"), cx::OutOfMemory);
  CHECK_THROWS_WITH(cx::check(CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH, "asking"),
                    ContainsSubstring("loaded " + cx::loaded_cudnn_version().to_string()));

  const auto line = cx::Location::current().line() + 2;
  try {
    cx::check(CUDNN_STATUS_EXECUTION_FAILED_CUBLAS, "multiplying");
    FAIL("nothing was thrown");
  } catch (const cx::Error& error) {
    CHECK(error.status() == CUDNN_STATUS_EXECUTION_FAILED_CUBLAS);
    CHECK(error.message().starts_with("multiplying: CUDNN_STATUS_EXECUTION_FAILED_CUBLAS (5002)"));
    CHECK_THAT(error.what(), ContainsSubstring(fmt::format("runtime.cpp:{})", line)));
  }
}

TEST_CASE("an error carries cuDNN's own text") {
  const cx::TensorDescriptor<float, cx::NCHW> tensor{{1, 1, 1, 1}};
  CHECK_THROWS_WITH(
      cx::check(cudnnSetTensor4dDescriptor(tensor.native(), CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, -1, 1, 1, 1),
                "setting"),
      ContainsSubstring("cuDNN says: "));
}

TEST_CASE("unknown statuses and versions are readable") {
  CHECK(cx::to_string(static_cast<cudnnStatus_t>(3999)) == "a kind of CUDNN_STATUS_NOT_SUPPORTED (3999)");
  CHECK(cx::to_string(static_cast<cudnnStatus_t>(7777)) == "unknown cuDNN status (7777)");
  CHECK_THROWS_AS(cx::check(static_cast<cudnnStatus_t>(3999), "asking"), cx::NotSupported);
  CHECK(fmt::format("{}", cx::Version::from_cudnn(91900)) == "9.19.0");
  CHECK(cx::Version::from_cudnn(8907) == cx::Version{8, 9, 7});
  CHECK(cx::Version::from_cuda(13020) == cx::Version{13, 2, 0});
  for (const cx::Sublibrary& library : cx::inspect_sublibraries()) CHECK(library.problem.empty());
}

TEST_CASE("views are free, and only owners own") {
  STATIC_REQUIRE(std::is_trivially_copyable_v<cx::HandleView> && std::is_trivially_destructible_v<cx::HandleView>);
  STATIC_REQUIRE(std::is_trivially_copyable_v<cx::StreamView> && std::is_trivially_copyable_v<cx::DeviceSpan<float>>);
  STATIC_REQUIRE(std::is_nothrow_move_constructible_v<cx::Handle> && !std::is_copy_constructible_v<cx::Handle>);
  STATIC_REQUIRE(std::is_nothrow_move_assignable_v<cx::Workspace> && !std::is_copy_constructible_v<cx::Workspace>);
  int not_a_handle = 0;
  CHECK(static_cast<void*>(cx::HandleView::from_opaque(&not_a_handle).native()) == &not_a_handle);
}

TEST_CASE("a span knows its bounds and its alignment") {
  alignas(16) std::array<float, 8> values{};
  const cx::DeviceSpan span{values.data(), values.size()};
  CHECK(span.subspan(2, 3).data() == &values[2]);
  CHECK(span.subspan(8).empty());
  CHECK_THROWS_AS(span.subspan(9), cx::InvalidArgument);
  CHECK_THROWS_AS(span.subspan(1, SIZE_MAX), cx::InvalidArgument);
  CHECK(span.alignment().bytes == 16);
  CHECK(span.subspan(2).alignment().bytes == 8);
  CHECK(span.subspan(3).alignment().bytes == 4);
}

TEST_CASE("short, misaligned and overlapping memory is refused") {
  const detail::Layout row = detail::packed(CUDNN_DATA_FLOAT, cx::Order::channels_first, {16});
  CHECK_NOTHROW(check_addresses(row, {64, 128, 256}, {16, 16, 256}));
  CHECK_THROWS_WITH(check_addresses(row, {64, 128, 256}, {16, 15, 256}), ContainsSubstring("y has 15 elements"));
  CHECK_THROWS_WITH(check_addresses(row, {0, 128, 256}, {16, 16, 256}), ContainsSubstring("x is a null pointer"));
  CHECK_THROWS_WITH(check_addresses(row, {8, 128, 256}, {16, 16, 256}), ContainsSubstring("x is aligned to 8 bytes"));
  CHECK_THROWS_WITH(check_addresses(row, {64, 112, 256}, {16, 16, 256}),
                    ContainsSubstring("y is written, but it overlaps x"));
  CHECK_THROWS_WITH(check_addresses(row, {64, 64, 256}, {16, 16, 256}), ContainsSubstring("overlaps x"));
  CHECK_NOTHROW(check_addresses(row, {64, 64, 256}, {16, 16, 256}, detail::Use::write_in_place));
  CHECK_THROWS_WITH(check_addresses(row, {64, 128, 256}, {16, 16, 255}), ContainsSubstring("has 255 bytes, but 256"));
  CHECK_THROWS_WITH(check_addresses(row, {64, 128, 272}, {16, 16, 256}), ContainsSubstring("aligned to 128"));
  CHECK_THROWS_WITH(check_addresses(row, {64, 128, 128}, {16, 16, 256}), ContainsSubstring("y overlaps the workspace"));

  const detail::Layout vast =
      detail::packed(CUDNN_DATA_FLOAT, cx::Order::channels_first, {(std::int64_t{1} << 32) + 4});
  CHECK_THROWS_WITH(check_addresses(vast, {64, 128, 256}, {4, 4, 256}), ContainsSubstring("needs 4294967300"));
}

TEST_CASE("tensors with gaps may interleave, but not overlap") {
  const detail::Layout channels{CUDNN_DATA_FLOAT, cx::Dims<4>{64, 32, 56, 56}, cx::Dims<4>{301056, 1, 5376, 96},
                                cx::Alignment{}};
  const auto with_y_at_channel = [&](std::size_t channel) {
    check_addresses(channels, {1024, 1024 + 4 * channel, 256}, {channels.size(), channels.size(), 256});
  };
  for (const std::size_t channel : {32, 64, 96 * 1000 + 48}) CHECK_NOTHROW(with_y_at_channel(channel));
  for (const std::size_t channel : {28, 68, 96 * 1000}) {
    CHECK_THROWS_WITH(with_y_at_channel(channel), ContainsSubstring("y is written, but it overlaps x"));
  }

  std::mt19937 engine;
  const auto random_layout = [&] {
    const auto upto = [&](int most) { return 1 + engine() % most; };
    return detail::Layout{upto(2) == 1 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT, cx::Dims<3>{upto(3), upto(3), upto(3)},
                          cx::Dims<3>{upto(40), upto(12), upto(4)}, cx::Alignment{}};
  };
  int shared = 0;
  for (int i = 0; i < 2000; ++i) {
    const detail::Layout a = random_layout(), b = random_layout();
    const std::size_t offset = engine() % a.size_bytes();
    // Elements that are 0 leave only the gaps with bytes of all ones.
    const std::vector in_a = to_memory(testing::HostTensor{dims_of(a)}, a),
                      in_b = to_memory(testing::HostTensor{dims_of(b)}, b);
    bool expected = false;
    for (std::size_t j = 0; j < in_b.size() && offset + j < in_a.size(); ++j) {
      expected |= in_a[offset + j] == std::byte{} && in_b[j] == std::byte{};
    }
    REQUIRE(share_memory(a, 1024, b, 1024 + offset) == expected);
    REQUIRE(share_memory(b, 1024 + offset, a, 1024) == expected);
    shared += expected ? 1 : 0;
  }
  CHECK(shared > 200);
  CHECK(shared < 1800);
}

TEST_CASE("buffers copy, move and report a failed allocation", "[gpu][runtime]") {
  NEEDS_GPU();
  const std::vector values{1.0F, 2.0F, 3.0F};
  auto buffer = cx::DeviceBuffer<float>::from_host(values, gpu().stream);
  const cx::DeviceBuffer<float> moved = std::move(buffer);
  CHECK(moved.to_host() == values);
  CHECK(cx::DeviceBuffer<int>::zeros(2, gpu().stream).to_host() == std::vector{0, 0});
  CHECK(cx::DeviceBuffer<int>{0, gpu().stream}.to_host().empty());
  CHECK_THROWS_WITH((cx::DeviceBuffer<float>{2, gpu().stream}.copy_from_host(values)),
                    ContainsSubstring("3 elements into a buffer of 2"));
  CHECK_THROWS_WITH((cx::DeviceBuffer<double>{SIZE_MAX / 4, gpu().stream}), ContainsSubstring("63 bits"));
}

TEST_CASE("a failed allocation or device choice leaves the process sound", "[gpu][api_errors]") {
  NEEDS_GPU();
  CHECK_THROWS_AS((cx::Workspace{std::size_t{1} << 44, gpu().stream}), cx::OutOfMemory);
  CHECK_THROWS_AS(cx::Stream{cx::Device{cx::Device::count()}}, cx::InvalidArgument);
  CHECK(cudaGetLastError() == cudaSuccess);
  CHECK(cx::DeviceBuffer<int>::zeros(1, gpu().stream).to_host() == std::vector{0});
}

TEST_CASE("a run refuses host memory and another device, at the caller's line", "[gpu][runtime]") {
  NEEDS_GPU();
  const auto problem = convolution_case<float, cx::NCHW>({1, 4, 4, 4}, {4, 4, 1, 1});
  const auto plan = problem.plan<cx::Direction::forward>({.workspace_limit = 0});
  const auto x = gpu().upload(problem.input, problem.x), w = gpu().upload(problem.filter, problem.w);
  auto y = gpu().poisoned(problem.output);
  std::vector<float> host(y.size());

  CHECK_THROWS_WITH(plan(gpu().handle, {.x = x, .w = w, .y = cx::DeviceSpan{host.data(), host.size()}}, {}),
                    ContainsSubstring("y is not GPU memory") && ContainsSubstring("runtime.cpp"));
  CHECK_THROWS_WITH(plan(cx::HandleView{gpu().handle.native(), cx::Device{7}}, {.x = x, .w = w, .y = y}, {}),
                    ContainsSubstring("the handle is of GPU 7"));
  CHECK_THROWS_WITH(plan(cx::HandleView::from_opaque(nullptr), {.x = x, .w = w, .y = y}, {}),
                    ContainsSubstring("handle is null"));
}

TEST_CASE("a borrowed handle survives its views, and a plan survives its handle", "[gpu][runtime]") {
  NEEDS_GPU();
  const auto problem = convolution_case<cx::half, cx::NHWC>({2, 8, 6, 6}, {8, 8, 3, 3});
  cudnnHandle_t raw = nullptr;
  cx::check(cudnnCreate(&raw), "creating a handle");
  cx::check(cudnnSetStream(raw, gpu().stream.native()), "setting its stream");
  void* const opaque = raw;

  const auto plan =
      cx::plan_forward(cx::HandleView::from_opaque(opaque), problem.convolution, problem.input, problem.filter);
  const auto run = [&](const auto& operands) {
    cx::Workspace workspace{plan.workspace_size(), gpu().stream};
    plan(cx::HandleView::from_opaque(opaque), operands, workspace);
  };
  CHECK(relative_error(problem.result_of<cx::Direction::forward>(run), problem.expected(cx::Direction::forward)) <=
        testing::tolerance<cx::half>());
  CHECK(cx::HandleView{raw}.stream().native() == gpu().stream.native());
  CHECK(cudnnDestroy(raw) == CUDNN_STATUS_SUCCESS);
  CHECK(problem.error(plan) <= testing::tolerance<cx::half>());
}

TEST_CASE("threads with their own streams share a plan and a cache", "[gpu][runtime]") {
  NEEDS_GPU();
  const auto problem = convolution_case<cx::half, cx::NHWC>({4, 16, 12, 12}, {16, 16, 3, 3});
  static cx::PlanCache cache;  // it and the thread-local objects below are destroyed at exit
  const auto shared = problem.plan<cx::Direction::forward>({.cache = &cache});
  const auto work = [&](double factor, double& error) {
    thread_local const testing::Gpu own;
    thread_local const auto plan =
        cx::plan_forward(own.handle, problem.convolution, problem.input, problem.filter, {.cache = &cache});
    const auto x = own.upload(problem.input, blended(problem.x, problem.x, factor, 0)),
               w = own.upload(problem.filter, problem.w);
    auto y = own.poisoned(problem.output);
    for (int i = 0; i < 200; ++i) own.run(plan, {.x = x, .w = w, .y = y});
    error = relative_error(own.download(problem.output, y),
                           problem.expected(cx::Direction::forward, {static_cast<float>(factor), 0}));
  };
  std::array<double, 2> errors{1, 1};
  {
    const std::jthread first{work, 2, std::ref(errors[0])};
    const std::jthread second{work, -4, std::ref(errors[1])};
  }
  CHECK(errors[0] <= testing::tolerance<cx::half>());
  CHECK(errors[1] <= testing::tolerance<cx::half>());
  CHECK(cache.statistics().hits == 2);
}

TEST_CASE("a CUDA graph captures a run, on the handle's stream", "[gpu][runtime]") {
  NEEDS_GPU();
  const auto problem = convolution_case<cx::half, cx::NCHW>({4, 16, 12, 12}, {16, 16, 3, 3});
  testing::for_each_direction([&]<cx::Direction D> {
    const auto plan = problem.plan<D>();
    const auto replay = [&](const auto& operands) {
      cx::Workspace workspace{plan.workspace_size(), gpu().stream};
      cudaGraph_t graph = nullptr;
      cudaGraphExec_t executable = nullptr;
      cx::check(cudaStreamBeginCapture(gpu().stream.native(), cudaStreamCaptureModeGlobal), "beginning a capture");
      plan(gpu().handle, operands, workspace);
      cx::check(cudaStreamEndCapture(gpu().stream.native(), &graph), "ending a capture");
      std::size_t nodes = 0;
      cx::check(cudaGraphGetNodes(graph, nullptr, &nodes), "counting nodes");
      CHECK(nodes > 0);
      cx::check(cudaGraphInstantiate(&executable, graph), "instantiating a graph");
      cx::check(cudaGraphLaunch(executable, gpu().stream.native()), "launching a graph");
      gpu().stream.synchronize();
      cudaGraphExecDestroy(executable);
      cudaGraphDestroy(graph);
    };
    CHECK(relative_error(problem.result_of<D>(replay), problem.expected(D)) <= testing::tolerance<cx::half>());
  });
}
