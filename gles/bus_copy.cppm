// Large copies between the application's memory and staging. A discrete GPU reads and writes lines
// that the CPU has cached at about half speed, so these leave none of the staging in the caches.
export module weft.gles.bus_copy;

export import weft.tensor.any_view;

export namespace weft::gles::internal {

// Both are weft::Copy, for views of one shape and layout.
absl::Status CopyToStaging(const weft::AnyView& source, const weft::AnyView& staging);
absl::Status CopyFromStaging(const weft::AnyView& staging, const weft::AnyView& destination);

}  // namespace weft::gles::internal
