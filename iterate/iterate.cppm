// Windows, loops, threads and generic algorithms. See docs/iterate.md.
export module weft.iterate;

export import weft.iterate.executor;
export import weft.iterate.isa;
export import weft.iterate.scratch;
