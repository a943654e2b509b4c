#!/usr/bin/env bash
# Each kernel's row loop, for each x86 instruction set, calls nothing and uses the widest registers.
#   row_loops_test.sh OBJDUMP ARCHIVE
set -euo pipefail

"$1" --disassemble --reloc --no-show-raw-insn "$2" | awk '
  function finish() {
    if (register == "") return
    ++loops[register]
    if (calls > 0) { print name " makes " calls " calls"; failed = 1 }
    if (wide < 4) { print name " hardly uses " register; failed = 1 }
  }
  />:$/ {
    finish()
    name = $2; calls = 0; wide = 0
    register = /EnterRows/ ? "" : /RowsBaseline/ ? "xmm" : /RowsAvx2/ ? "ymm" : /RowsAvx512/ ? "zmm" : ""
    next
  }
  register != "" && /R_X86_64_PLT32/ && !/__stack_chk_fail/ { ++calls }
  register != "" && /call +\*/ { ++calls }
  register != "" && index($0, "%" register) { ++wide }
  END {
    finish()
    for (i = split("xmm ymm zmm", all); i > 0; --i) {
      if (loops[all[i]] != 4) { print "found " loops[all[i]] + 0 " row loops for " all[i] "; expected 4"; failed = 1 }
    }
    exit failed
  }'
