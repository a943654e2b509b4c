// Ready operators on the CPU.
export module weft.ops;

export import weft.ops.conv;
