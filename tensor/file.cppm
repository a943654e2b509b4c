// Files for the readers and writers of tensors.
module;

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <span>
#include <string>

export module weft.tensor.file;

export import weft.tensor.status;

namespace weft {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

// A regular file, whose length is known before it is read.
export class InputFile {
 public:
  static absl::StatusOr<InputFile> Open(const std::string& path);

  int64_t size() const { return size_; }

  // Fills `bytes` with what comes next.
  absl::Status Read(std::span<std::byte> bytes);

 private:
  std::unique_ptr<std::FILE, CloseFile> file_;
  int64_t size_ = 0;
};

// A file that appears whole or not at all: it is written under another name in the same folder, and
// takes its place on Commit. A link is followed, and a device or a pipe is written directly.
export class OutputFile {
 public:
  static absl::StatusOr<OutputFile> Create(const std::string& path);

  OutputFile(OutputFile&&) noexcept = default;
  OutputFile& operator=(OutputFile&&) = delete;
  ~OutputFile();

  absl::Status Write(std::span<const std::byte> bytes);

  // Closes the file. Nothing can be written afterwards.
  absl::Status Commit();

 private:
  OutputFile() = default;
  absl::Status Failure() const;

  std::unique_ptr<std::FILE, CloseFile> file_;
  std::string path_;
  std::string draft_path_;  // Empty when the path itself is written.
};

}  // namespace weft
