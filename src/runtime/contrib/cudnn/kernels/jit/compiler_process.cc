#include "kernels/jit/compiler_process.h"

#include <nvrtc.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>

#include "support/library_folder.h"
#include "support/text.h"

namespace tvm_cudnn {
namespace {

struct MemoryFile {
  MemoryFile() = default;
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor); }

  const int descriptor = memfd_create("tvm-cudnn", MFD_CLOEXEC);
};

// Runs it to its end, with these files for its input and output. Says whether it succeeded.
bool RunCompiler(const MemoryFile& input, const MemoryFile& output) {
  std::string program = FolderOf(&CompileToCubin) / "tvm_cudnn_compiler";
  std::string libraries = "LD_LIBRARY_PATH=" + FolderOf(&nvrtcVersion).string();
  const std::array<char*, 2> arguments = {program.data(), nullptr};
  const std::array<char*, 2> environment = {libraries.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.descriptor, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor, STDOUT_FILENO);
  pid_t child = 0;
  int status =
      posix_spawn(&child, program.c_str(), &actions, nullptr, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (status != 0) return false;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return false;
  }
  return status == 0;
}

}  // namespace

std::optional<std::string> CompileInAnotherProcess(const std::string& source,
                                                   const std::vector<EmbeddedFile>& headers,
                                                   const std::vector<std::string>& options) {
  // NVRTC's cache would start the driver in each process.
  std::string request = source + '\0' + "--no-cache " + Join(options, " ") + '\0';
  for (const EmbeddedFile& header : headers) {
    request.append(header.name).append(1, '\0').append(header.text).append(1, '\0');
  }
  const MemoryFile input;
  const MemoryFile output;
  const auto whole = [](ssize_t moved, const std::string& bytes) {
    return moved == static_cast<ssize_t>(bytes.size());
  };
  if (!whole(pwrite(input.descriptor, request.data(), request.size(), 0), request) ||
      !RunCompiler(input, output)) {
    return std::nullopt;
  }
  std::string cubin(std::max<off_t>(lseek(output.descriptor, 0, SEEK_END), 1), '\0');
  return whole(pread(output.descriptor, cubin.data(), cubin.size(), 0), cubin)
             ? std::optional(cubin)
             : std::nullopt;
}

}  // namespace tvm_cudnn
