export module weft.examples.demo_pipeline;

export import weft.examples.demo_runner;

export namespace weft::examples {

// A write-once pipeline that makes the photograph a cartoon.
absl::Status Cartoon(Demo& demo);

}  // namespace weft::examples
