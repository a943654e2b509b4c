#ifndef WEFT_KERNEL_INLINE_H_
#define WEFT_KERNEL_INLINE_H_

// A function takes the instruction set of the place where it is compiled. Everything that touches
// lanes is therefore inlined into a row loop, which is compiled once for each instruction set.
#define WEFT_INLINE [[gnu::always_inline]] inline

#endif  // WEFT_KERNEL_INLINE_H_
