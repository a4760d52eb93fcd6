#include "harness.hpp"

namespace testing {
namespace {

using cx::detail::Blending;

HostTensor mapped(HostTensor x, const std::function<double(double, std::size_t)>& function) {
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = function(x[i], i);
  return x;
}

HostTensor repeated(const HostTensor& x, const Shape& dims) {
  return mapped(HostTensor{dims},
                [&](double, std::size_t i) { return x[reference::ravel(reference::unravel(i, dims), x.dims)]; });
}

double apply(cx::BinaryOp op, double a, double b) {
  if (op == cx::BinaryOp::add) return a + b;
  if (op == cx::BinaryOp::multiply) return a * b;
  return op == cx::BinaryOp::min ? std::min(a, b) : std::max(a, b);
}

const std::vector<cx::TensorShape<4>> broadcast_shapes{{2, 6, 5, 4}, {1, 6, 1, 1}, {2, 1, 5, 1}, {1, 1, 1, 1}};

TEMPLATE_TEST_CASE("each unary operation matches its definition", "[gpu][unary]", FLOATING_TYPES, std::int8_t) {
  NEEDS_GPU();
  using T = TestType;
  for (const auto op : {cx::UnaryOp::sqrt, cx::UnaryOp::complement}) {
    for_each_layout<T>([&](const auto& data) {
      INFO(data.to_string());
      const HostTensor x = random_for(layout_of(data), 0);
      const OnGpu x_gpu{layout_of(data), x};
      const HostTensor y = mapped(x, [&](double v, auto) { return op == cx::UnaryOp::sqrt ? std::sqrt(v) : 1 - v; });
      check_blended({{"y", layout_of(data), y}}, [&](const cx::Policy& policy, Blending blend, const Outputs& out) {
        return ran(cx::plan_unary(gpu().handle, op, data, policy, typed<T>(blend)), {x_gpu.as<T>(), out[0].as<T>()});
      });
    });
  }
}

template <class T, class AF, class BF>
void check_binary(cx::BinaryOp op, const cx::TensorDescriptor<T, AF>& left, const cx::TensorDescriptor<T, BF>& right) {
  INFO(fmt::format("operation {} of {} and {}", static_cast<int>(op), left, right));
  const HostTensor a = random_for(layout_of(left));
  const HostTensor b = random_for(layout_of(right));
  const HostTensor full = repeated(b, a.dims);
  const OnGpu a_gpu{layout_of(left), a};
  const OnGpu b_gpu{layout_of(right), b};
  const cx::BinaryOptions options{op, 0.75, -1.25};
  const HostTensor y = mapped(a, [&](double v, std::size_t i) { return apply(op, 0.75 * v, -1.25 * full[i]); });
  check_blended({{"y", layout_of(left), y}}, [&](const cx::Policy& policy, Blending blend, const Outputs& out) {
    return ran(cx::plan_binary(gpu().handle, options, left, right, policy, typed<T>(blend)),
               {.a = a_gpu.as<T>(), .b = b_gpu.as<T>(), .y = out[0].as<T>()});
  });

  // Over a, with only a beta, which cuDNN applies itself.
  gpu().run(cx::plan_binary(gpu().handle, options, left, right, {}, {.beta = 0.5}),
            {.a = a_gpu.as<T>(), .b = b_gpu.as<T>(), .y = a_gpu.as<T>()});
  a_gpu.expect("y over a", blended(y, a, 1, 0.5));
  if (layout_of(left) != layout_of(right)) return;
  const OnGpu fresh{layout_of(left), a};
  gpu().run(cx::plan_binary(gpu().handle, options, left, right),
            {.a = fresh.as<T>(), .b = b_gpu.as<T>(), .y = b_gpu.as<T>()});
  b_gpu.expect("y over b", y);
}

TEMPLATE_TEST_CASE("each binary operation matches its definition", "[gpu][binary]", FLOATING_TYPES, std::int8_t) {
  NEEDS_GPU();
  using enum cx::BinaryOp;
  for (const auto op : {add, multiply, min, max}) {
    for_each_layout<TestType>([&](const auto& a) {
      for (const auto& shape : broadcast_shapes) check_binary(op, a, cx::TensorDescriptor<TestType, cx::NCHW>{shape});
    });
  }
  check_binary(add, cx::TensorDescriptor<TestType, cx::NDHWC>{{2, 3, 4, 2, 3}},
               cx::TensorDescriptor<TestType, cx::NDHWC>{{1, 3, 4, 1, 3}});
}

TEMPLATE_TEST_CASE("add repeats its input along any axes", "[gpu][add]", FLOATING_TYPES, std::int8_t) {
  NEEDS_GPU();
  using T = TestType;
  for_each_layout<T>([](const auto& output) {
    for (const auto& shape : broadcast_shapes) {
      const cx::TensorDescriptor<T, cx::NHWC> input{shape};
      INFO(fmt::format("{} to {}", input, output));
      const HostTensor x = random_for(layout_of(input));
      const HostTensor full = repeated(x, shape_of(output));
      const OnGpu x_gpu{layout_of(input), x};
      check_blended({{"y", layout_of(output), full}}, [&](const cx::Policy& policy, Blending blend,
                                                          const Outputs& out) {
        return ran(cx::plan_add(gpu().handle, input, output, policy, typed<T>(blend)), {x_gpu.as<T>(), out[0].as<T>()});
      });
    }
  });
  const cx::TensorDescriptor<T, cx::NCW> one{{1, 1, 1}};
  const OnGpu x{layout_of(one), HostTensor{{1}, 2}};
  const OnGpu y{layout_of(one), HostTensor{{1}, 3}};
  gpu().run(cx::plan_add(gpu().handle, one, one), {x.as<T>(), y.as<T>()});
  y.expect("y by default", HostTensor{{1}, 5});
}

TEMPLATE_TEST_CASE("set and scale take their value at each run", "[gpu][set]", FLOATING_TYPES, std::int8_t) {
  NEEDS_GPU();
  using T = TestType;
  for_each_layout<T>([](const auto& data) {
    INFO(data.to_string());
    for_each_engine([&](const cx::Policy& policy) {
      auto plan = cx::plan_set(gpu().handle, data, policy);
      const OnGpu y{layout_of(data)};
      for (const double value : {-3.0, 0.0}) {
        gpu().run(plan, {.y = y.as<T>(), .value = static_cast<cx::Scalar<T>>(value)});
        y.expect("set y", HostTensor{shape_of(data), value});
      }
      return plan;
    });
    if constexpr (cx::Floating<T>) {
      for_each_engine([&](const cx::Policy& policy) {
        const HostTensor prior = random(data);
        const OnGpu y{layout_of(data), prior};
        const cx::Plan plan = ran(cx::plan_scale(gpu().handle, data, policy), {.y = y.as<T>(), .value = -2.5});
        y.expect("scaled y", blended(prior, prior, -2.5, 0));
        return plan;
      });
    }
  });
}

template <class From, class To>
void check_transform(const From& from, const To& to) {
  using X = typename From::ElementType;
  using Y = typename To::ElementType;
  INFO(fmt::format("{} to {}", from, to));
  // Past what int8 holds, so that it must saturate.
  const double reach = cx::Floating<X> ? 300 : 1.27;
  const HostTensor x = random_for(layout_of(from), -reach, reach);
  const OnGpu x_gpu{layout_of(from), x};
  check_blended({{"y", layout_of(to), x}}, [&](const cx::Policy& policy, Blending blend, const Outputs& out) {
    return ran(cx::plan_transform(gpu().handle, from, to, policy, typed<Y>(blend)), {x_gpu.as<X>(), out[0].as<Y>()});
  });
}

template <class X, class... Y>
void check_conversions() {
  const cx::TensorDescriptor<X, cx::NCHW> from{{2, 6, 5, 4}};
  (check_transform(from, cx::TensorDescriptor<Y, cx::NHWC>{from.shape()}), ...);
  (check_transform(from, cx::TensorDescriptor<Y, cx::NCHW>{from.shape()}), ...);
  const cx::TensorDescriptor<X, cx::Strided<4>> odd{{3, 1, 5, 7}, {100, 100, 1, 9}};
  (check_transform(odd, cx::TensorDescriptor<Y, cx::NHWC>{odd.shape()}), ...);
  const cx::TensorDescriptor<X, cx::NCHW> single{{1, 1, 1, 1}};
  (check_transform(single, cx::TensorDescriptor<Y, cx::NHWC>{single.shape()}), ...);
}

TEMPLATE_TEST_CASE("a transform converts any type and layout", "[gpu][transform]", FLOATING_TYPES, std::int8_t) {
  NEEDS_GPU();
  using T = TestType;
  check_conversions<T, FLOATING_TYPES, std::int8_t>();
  const cx::TensorDescriptor<T, cx::NHWC> other{{2, 6, 5, 4}};
  for_each_layout<T>([&](const auto& data) {
    check_transform(data, other);
    check_transform(other, data);
  });
  check_transform(cx::FilterDescriptor<T, cx::NCDHW>{{4, 3, 2, 3, 3}},
                  cx::FilterDescriptor<T, cx::NDHWC>{{4, 3, 2, 3, 3}});
  using Matrix = cx::TensorDescriptor<T, cx::Strided<2>>;
  check_transform(Matrix{{5, 7}, {7, 1}}, Matrix{{5, 7}, {1, 5}});
}

TEST_CASE("a transform scales before it rounds, into misaligned memory too", "[gpu][transform]") {
  NEEDS_GPU();
  const cx::TensorDescriptor<float, cx::NCHW> from{{2, 6, 5, 4}};
  const cx::TensorDescriptor<std::int8_t, cx::NHWC> to{from.shape(), cx::Alignment{1}};
  const HostTensor x = distinct_for(layout_of(from));
  const OnGpu x_gpu{layout_of(from), x};
  const OnGpu y{layout_of(to)};
  gpu().run(cx::plan_transform(gpu().handle, from, to, {}, {.alpha = 100}), {x_gpu.as<float>(), y.as<std::int8_t>()});
  y.expect("y", blended(x, x, 100, 0));
}

}  // namespace
}  // namespace testing
