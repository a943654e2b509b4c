// Pooling and softmax on the GPU. Both only submit, and take views of any strides and layout.
export module weft.gles.conv.pooling;

export import weft.gles.view;
export import weft.reference.spec.pooling;

export namespace weft {

// Pools as the CPU's Pool does, with the same results. The output may not overlap the input.
absl::Status Pool(const Pooling& pooling, const gles::AnyView& input, const gles::AnyView& output);

// See PlanSoftmax. It may be done in place, over at most 2^21 channels.
absl::Status Softmax(const gles::AnyView& input, const gles::AnyView& output, float scale = 1);

}  // namespace weft
