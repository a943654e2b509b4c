// Filling GPU memory, without waiting.
export module weft.gles.fill;

export import weft.border.mode;
export import weft.gles.tensor;

export namespace weft::gles {

// Sets every element to `value`, converted with ConvertElement.
absl::Status Fill(const AnyView& destination, double value);

// Fills the tensor's padding with what `border` says lies there. An undefined one leaves it alone.
absl::Status FillPadding(AnyTensor& tensor, const Border& border);

}  // namespace weft::gles
