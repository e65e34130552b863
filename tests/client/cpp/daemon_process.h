#pragma once

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "opwell/client.h"
#include "tests/support/status_matchers.h"

namespace opwell {

// The opwelld_test beside this program, on the device that OPWELL_TEST_DEVICE_NAME names or the
// CPU.
class DaemonProcess {
 public:
  explicit DaemonProcess(std::vector<std::string> flags = {}) : arguments_(std::move(flags)) {
    if (mkdtemp(folder_.data()) == nullptr) throw std::runtime_error("cannot make a folder");
    const char* device = std::getenv("OPWELL_TEST_DEVICE_NAME");
    arguments_.insert(
        arguments_.begin(),
        {std::filesystem::read_symlink("/proc/self/exe").replace_filename("opwelld_test"),
         "--log-level=error", "--listen", address(), "--device",
         device != nullptr ? device : "cpu"});
    Start();
  }
  DaemonProcess(const DaemonProcess&) = delete;
  DaemonProcess& operator=(const DaemonProcess&) = delete;
  ~DaemonProcess() {
    EXPECT_EQ(Stop(SIGTERM), 0);
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  std::string address() const { return "unix:" + folder_ + "/d.sock"; }
  Client Connect(bool shared_memory = true) const {
    return *Client::Create({address(), shared_memory});
  }

  void KillAndRestart(std::chrono::milliseconds absence = {}) {
    Stop(SIGKILL);
    std::this_thread::sleep_for(absence);
    Start();
  }

 private:
  void Start() {
    std::vector<char*> argv;
    argv.reserve(arguments_.size() + 1);
    for (std::string& argument : arguments_) argv.push_back(argument.data());
    argv.push_back(nullptr);
    if (posix_spawn(&pid_, argv[0], nullptr, nullptr, argv.data(), environ) != 0) {
      throw std::runtime_error("cannot run " + arguments_[0]);
    }
    for (const Client client = Connect(); !client.CheckHealth().ok();) {
      if (waitpid(pid_, nullptr, WNOHANG) != 0)
        throw std::runtime_error("the daemon did not start");
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }

  int Stop(int signal) const {
    int status = -1;
    kill(pid_, signal);
    waitpid(pid_, &status, 0);
    return status;
  }

  std::string folder_ = "/tmp/opwell-test-XXXXXX";
  std::vector<std::string> arguments_;
  pid_t pid_ = 0;
};

}  // namespace opwell
