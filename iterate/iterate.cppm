// Windows, loops, threads and generic algorithms. See docs/iterate.md.
export module weft.iterate;

export import weft.iterate.copy;
export import weft.iterate.executor;
export import weft.iterate.isa;
export import weft.iterate.loop;
export import weft.iterate.quantize;
export import weft.iterate.reduce;
export import weft.iterate.scratch;
export import weft.iterate.transform;
export import weft.iterate.window;
export import weft.iterate.window_iterator;
