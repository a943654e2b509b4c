// Pooling and softmax on the CPU. The views may have any strides, and either layout as long as they
// agree.
export module weft.ops.conv.pooling;

export import weft.reference.spec.pooling;
export import weft.tensor.any_view;

export namespace weft {

// Reduces each window of each channel, as Pooling describes. The output has the input's type and
// the size that OutputShape gives, and must not overlap the input.
absl::Status Pool(const Pooling& pooling, const AnyView& input, const AnyView& output);

// Turns the channels x of each pixel into exp(scale * x) over their sum. The output is f32, and may
// be the input itself. For an 8-bit input pass its quantisation's scale.
absl::Status Softmax(const AnyView& input, const AnyView& output, float scale = 1);

}  // namespace weft
