// Two threads, each with a handle and a stream of its own, run one bundle over and over on
// arguments of their own. Every run must give what a lone run gave. The arguments are all f32.
#include <stdio.h>
#include <stdlib.h>

#include <atomic>
#include <thread>
#include <vector>

#include "backend.h"
#include "hloom_bundle.h"

namespace {

void Require(int status) {
  if (status != 0) abort();
}

class Caller {
 public:
  explicit Caller(float seed) {
    Require(hloom_create(&handle_));
    Require(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    for (int i = 0; i < hloom_argument_count(); ++i) {
      std::vector<float> values(hloom_arguments()[i].bytes / sizeof(float));
      for (float& value : values) value = seed++;
      Require(cudaMalloc(&arguments_.emplace_back(), hloom_arguments()[i].bytes));
      Require(cudaMemcpyAsync(arguments_[i], values.data(), hloom_arguments()[i].bytes,
                              cudaMemcpyHostToDevice, stream_));
    }
    for (int i = 0; i < hloom_result_count(); ++i) {
      Require(cudaMalloc(&results_.emplace_back(), hloom_results()[i].bytes));
    }
  }
  ~Caller() { Require(hloom_destroy(handle_)); }

  std::vector<char> FirstResult() {
    Require(hloom_run(handle_, stream_, arguments_.data(), results_.data()));
    std::vector<char> bytes(hloom_results()[0].bytes);
    Require(
        cudaMemcpyAsync(bytes.data(), results_[0], bytes.size(), cudaMemcpyDeviceToHost, stream_));
    Require(cudaStreamSynchronize(stream_));
    return bytes;
  }

 private:
  hloom_handle* handle_ = nullptr;
  cudaStream_t stream_ = nullptr;
  std::vector<void*> arguments_;
  std::vector<void*> results_;
};

}  // namespace

int main() {
  Caller callers[] = {Caller(1), Caller(-50)};
  const std::vector<char> alone[] = {callers[0].FirstResult(), callers[1].FirstResult()};
  std::atomic<int> alike = 0;
  const auto repeat = [&](int i) {
    for (int run = 0; run < 20; ++run) alike += callers[i].FirstResult() == alone[i];
  };
  std::thread other(repeat, 1);
  repeat(0);
  other.join();
  printf("%s, %d runs alike\n", alone[0] != alone[1] ? "distinct" : "equal", alike.load());
}
