/* A C caller of the bundle for (x, y) -> (x + y, y * y), where the first result may take x's buffer
 * and the second must take y's. It prints a line for each call. */
#include <stdio.h>
#include <stdlib.h>

#include "backend.h"
#include "hloom_bundle.h"

enum { kCount = 4, kBytes = kCount * sizeof(float) };

static hloom_handle* handle;
static cudaStream_t stream;

static void require(int status) {
  if (status != 0) exit(1);
}

static char* filled(float value) {
  const float values[2 * kCount] = {value, value, value, value};
  void* buffer;
  require(cudaMalloc(&buffer, sizeof(values)));
  require(cudaMemcpyAsync(buffer, values, sizeof(values), cudaMemcpyHostToDevice, stream));
  return buffer;
}

static float last_of(const char* buffer) {
  float values[kCount];
  require(cudaMemcpyAsync(values, buffer, kBytes, cudaMemcpyDeviceToHost, stream));
  require(cudaStreamSynchronize(stream));
  return values[kCount - 1];
}

static void call(const char* label, char* x, char* y, char* sum, char* square) {
  const void* arguments[] = {x, y};
  void* results[] = {sum, square};
  const hloom_status status = hloom_run(handle, stream, arguments, results);
  if (status == HLOOM_OK) {
    printf("%s: x %g, sum %g, square %g\n", label, last_of(x), last_of(sum), last_of(square));
  } else {
    printf("%s: status %d, %s\n", label, status, hloom_last_error());
  }
}

int main(void) {
  require(hloom_create(&handle));
  require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  const hloom_array* results = hloom_results();
  printf("aliases: %d %d, must: %d %d\n", results[0].alias, results[1].alias, results[0].must_alias,
         results[1].must_alias);
  char* x = filled(1);
  char* y = filled(2);
  char* other = filled(0);
  call("apart", x, y, other, y);
  call("in place", x, y, x, y);
  call("must alias", x, y, x, other);
  call("overlap", x, y, y, y);
  call("misaligned", x, y, other + 4, y);
  call("null", NULL, y, other, y);
  require(hloom_destroy(handle));
  return 0;
}
