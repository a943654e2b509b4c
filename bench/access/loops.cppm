export module weft.bench.access.loops;

export import weft.bench.harness;

export namespace weft::bench {

// Loops on one thread through each way of access, against the same loop on pointers.
absl::Status MeasureLoops(Session& session, Size size);

}  // namespace weft::bench
