export module weft.examples.demo_convolution;

export import weft.examples.demo_runner;

export namespace weft::examples {

// A separable convolution that embosses the photograph and tones it sepia.
absl::Status Emboss(Demo& demo);

// MobileNetV1's first block, with seeded weights, on features of the photograph.
absl::Status MobileNetBlock(Demo& demo);

}  // namespace weft::examples
