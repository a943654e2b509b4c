export module weft.gles.copy;

export import weft.gles.view;

export namespace weft::gles {

// Copies the elements of `source` to `destination`, on the GPU and without waiting. Both have one
// type and one size, in any layouts and strides, and they may overlap.
absl::Status Copy(const AnyView& source, const AnyView& destination);

}  // namespace weft::gles
