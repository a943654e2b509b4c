module;

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstddef>
#include <cstdio>
#include <memory>
#include <span>
#include <string>

module weft.tensor.file;

namespace weft {
namespace {

// With its last slash, or empty.
std::string FolderOf(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

// The end of a chain of links. Unlike realpath, it allows that to be a file that is yet to be made.
std::string Followed(const std::string& path) {
  char target[PATH_MAX];
  const ssize_t length = readlink(path.c_str(), target, sizeof(target));
  if (length <= 0) return path;
  return Followed((target[0] == '/' ? "" : FolderOf(path)) + std::string(target, length));
}

}  // namespace

absl::StatusOr<InputFile> InputFile::Open(const std::string& path) {
  // Opening a pipe would wait for its writer, so the kind of file is checked first.
  struct stat status;
  if (stat(path.c_str(), &status) != 0) return absl::ErrnoToStatus(errno, "cannot read " + path);
  if (!S_ISREG(status.st_mode)) {
    return absl::InvalidArgumentError(absl::StrCat("cannot read ", path, ": not a regular file"));
  }
  InputFile input;
  input.size_ = status.st_size;
  input.file_.reset(std::fopen(path.c_str(), "rbe"));
  if (input.file_ == nullptr) return absl::ErrnoToStatus(errno, "cannot read " + path);
  return input;
}

absl::Status InputFile::Read(std::span<std::byte> bytes) {
  if (bytes.empty() || std::fread(bytes.data(), bytes.size(), 1, file_.get()) == 1) {
    return absl::OkStatus();
  }
  if (std::feof(file_.get()) != 0) return absl::DataLossError("the file ends early");
  return absl::ErrnoToStatus(errno, "cannot read the file");
}

absl::StatusOr<OutputFile> OutputFile::Create(const std::string& path) {
  OutputFile output;
  output.path_ = path;
  struct stat old;
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    output.file_.reset(std::fopen(path.c_str(), "wbe"));
  } else {
    if (exists ? access(path.c_str(), W_OK) != 0 : errno != ENOENT) return output.Failure();
    output.path_ = Followed(path);
    const std::string folder = FolderOf(output.path_);
    for (int attempt = 0; attempt == 0 || (output.file_ == nullptr && errno == EEXIST); ++attempt) {
      output.draft_path_ = absl::StrCat(folder, ".weft-", getpid(), "-", attempt);
      output.file_.reset(std::fopen(output.draft_path_.c_str(), "wbxe"));
    }
    if (exists && output.file_ != nullptr) fchmod(fileno(output.file_.get()), old.st_mode & 0777);
  }
  if (output.file_ == nullptr) return output.Failure();
  return output;
}

OutputFile::~OutputFile() {
  if (file_ != nullptr && !draft_path_.empty()) unlink(draft_path_.c_str());
}

absl::Status OutputFile::Failure() const {
  const int error = errno;
  return absl::ErrnoToStatus(error, "cannot write " + path_);
}

absl::Status OutputFile::Write(std::span<const std::byte> bytes) {
  const bool written =
      bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file_.get()) == 1;
  return written ? absl::OkStatus() : Failure();
}

absl::Status OutputFile::Commit() {
  const bool closed = std::fclose(file_.release()) == 0;
  if (draft_path_.empty()) return closed ? absl::OkStatus() : Failure();
  if (closed && std::rename(draft_path_.c_str(), path_.c_str()) == 0) return absl::OkStatus();
  absl::Status failure = Failure();
  unlink(draft_path_.c_str());
  return failure;
}

}  // namespace weft
