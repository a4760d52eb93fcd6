#include <cudnnxx/cudnnxx.hpp>

namespace cx = cudnnxx;

using Image = cx::TensorDescriptor<float, cx::NCHW>;

extern Image image;
extern cx::Handle handle;
extern cx::Stream stream;
extern cudnnHandle_t raw;
extern void* opaque;
extern float* pointer;

void use(cx::HandleView);

void unknown_element() {
#ifdef MISUSE_UNKNOWN_ELEMENT  // error: cuDNN has no such element type
  cx::TensorDescriptor<long double, cx::NCHW> x{{1, 2, 3, 4}};
#else
  cx::TensorDescriptor<double, cx::NCHW> x{{1, 2, 3, 4}};
#endif
}

void missing_dimension() {
#ifdef MISUSE_MISSING_DIMENSION  // error: a dimension was left out
  Image x{{.n = 1, .c = 2, .w = 4}};
#else
  Image x{{.n = 1, .c = 2, .h = 3, .w = 4}};
#endif
}

void extra_dimension() {
#ifdef MISUSE_EXTRA_DIMENSION  // error: no matching function
  Image x{{.n = 1, .c = 2, .d = 1, .h = 3, .w = 4}};
#else
  cx::TensorDescriptor<float, cx::NCDHW> x{{.n = 1, .c = 2, .d = 1, .h = 3, .w = 4}};
#endif
}

void strides_for_packed() {
#ifdef MISUSE_STRIDES_FOR_PACKED  // error: only a Strided format takes strides
  Image x{{1, 2, 3, 4}, {24, 12, 4, 1}};
#else
  cx::TensorDescriptor<float, cx::Strided<4>> x{{1, 2, 3, 4}, {24, 12, 4, 1}};
#endif
}

void too_few_strides() {
#ifdef MISUSE_TOO_FEW_STRIDES  // error: one value for each dimension
  cx::TensorDescriptor<float, cx::Strided<3>> x{{2, 3, 4}, {12, 4}};
#else
  cx::TensorDescriptor<float, cx::Strided<3>> x{{2, 3, 4}, {12, 4, 1}};
#endif
}

void rank_nine() {
#ifdef MISUSE_RANK_NINE  // error: 1 to 8 dimensions
  static_assert(cx::Strided<9>::rank == 9);
#else
  static_assert(cx::Strided<8>::rank == 8);
#endif
}

void strided_filter() {
#ifdef MISUSE_STRIDED_FILTER  // error: a filter must have a packed format
  cx::FilterDescriptor<float, cx::Strided<4>> w{{1, 2, 3, 4}};
#else
  cx::FilterDescriptor<float, cx::NCHW> w{{1, 2, 3, 4}};
#endif
}

void copy_descriptor() {
#ifdef MISUSE_COPY_DESCRIPTOR  // error: use of deleted function
  Image copy = image;
#else
  Image moved = std::move(image);
#endif
}

void copy_handle() {
#ifdef MISUSE_COPY_HANDLE  // error: use of deleted function
  cx::Handle copy = handle;
#else
  cx::HandleView view = handle;
  use(view);
#endif
}

void view_of_temporary() {
#ifdef MISUSE_VIEW_OF_TEMPORARY  // error: use of deleted function
  cx::Handle made{cx::Stream{}};
#else
  cx::Handle made{stream};
#endif
}

void implicit_raw_handle() {
#ifdef MISUSE_IMPLICIT_RAW_HANDLE  // error: could not convert
  use(raw);
#else
  use(cx::HandleView{raw});
#endif
}

void implicit_opaque_handle() {
#ifdef MISUSE_IMPLICIT_OPAQUE_HANDLE  // error: invalid conversion
  use(cx::HandleView{opaque});
#else
  use(cx::HandleView::from_opaque(opaque));
#endif
}

void span_without_length() {
#ifdef MISUSE_SPAN_WITHOUT_LENGTH  // error: no matching function
  static_cast<void>(cx::DeviceSpan<float>{pointer});
#else
  static_cast<void>(cx::DeviceSpan<float>{pointer, 4});
#endif
}

void span_of_temporary_buffer(cx::DeviceBuffer<float>& buffer) {
#ifdef MISUSE_SPAN_OF_TEMPORARY_BUFFER  // error: use of deleted function
  const cx::DeviceSpan<float> span = cx::DeviceBuffer<float>::zeros(4, stream).span();
#else
  const cx::DeviceSpan<float> span = buffer.span();
#endif
  static_cast<void>(span);
}

void named_view_of_temporary_stream() {
#ifdef MISUSE_NAMED_VIEW_OF_TEMPORARY_STREAM  // error: use of deleted function
  cx::Handle made{cx::Stream{}.view()};
#else
  cx::Handle made{stream.view()};
#endif
}

void named_view_of_temporary_handle() {
#ifdef MISUSE_NAMED_VIEW_OF_TEMPORARY_HANDLE  // error: use of deleted function
  use(cx::Handle{stream}.view());
#else
  use(handle.view());
#endif
}

void plan_of_another_type(cx::ForwardPlan<float>& forward, const cx::BackwardDataPlan<cx::half>& backward) {
#ifdef MISUSE_PLAN_OF_ANOTHER_TYPE  // error: is protected within this context
  cx::Plan& any = forward;
  any = backward;
#else
  const cx::ForwardPlan<float> same = forward;
  forward = same;
  const std::vector<cx::Plan> reports{backward};
#endif
}
