// Kernels that are written once and run as a scalar reference, as SIMD and as a compute shader. See
// docs/kernels.md.
export module weft.kernel;

export import weft.kernel.cast;
export import weft.kernel.define;
export import weft.kernel.fold;
export import weft.kernel.math;
export import weft.kernel.run;
export import weft.kernel.verify;
