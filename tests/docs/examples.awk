# Turns the C++ blocks of Markdown pages into a GoogleTest program. A page's blocks run in order as one
# function that returns a Status, in namespace weft. `value;  // == expected` becomes a check.

BEGIN { ending = "return absl::OkStatus();\n};\nEXPECT_OK(page());\n}\n" }

FNR == 1 {
  if (pages++) code = code ending
  name = FILENAME
  gsub(/.*\/|\.md$|[^A-Za-z0-9]/, "", name)
  code = code "TEST(Docs, " name ") {\nconst auto page = []() -> absl::Status {\n"
}
/^```$/ { inside = 0 }
inside && /^import / { imports = imports $0 "\n"; $0 = "" }
inside && /;  *\/\/ == / { sub(/;  *\/\/ == /, ", "); $0 = "EXPECT_EQ(" $0 ");" }
inside { code = code $0 "\n" }
/^```cpp$/ { inside = 1; code = code "#line " FNR + 1 " \"" FILENAME "\"\n" }

END {
  print "#include <algorithm>\n#include <cstdint>\n#include <span>\n#include <vector>\n"
  print "#include \"tests/status_matchers.h\"\n" imports
  print "namespace weft {\n" code ending "}"
}
