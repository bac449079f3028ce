// Pushes a signal through the demo's model a sample at a time, as an audio thread would.
//
//   cc real_time.c $(pkg-config --cflags --libs rondel) -o real_time
//   ./real_time ../demo/morse.onnx
#include <rondel/c_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { kSteps = 200, kClasses = 38 };

static void check(rondel_status status) {
  if (status == RONDEL_OK) return;
  fprintf(stderr, "real_time: %s\n", rondel_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: real_time morse.onnx\n");
    return 2;
  }
  static float signal[kSteps];
  static float streamed[kSteps][kClasses];
  for (int step = 0; step < kSteps; ++step) signal[step] = (float)(step / 4 % 2);

  // Beforehand, on any thread.
  rondel_session* session;
  rondel_stream* stream;
  const int64_t sample_shape[] = {1, 1, 1};
  const int64_t row_shape[] = {1, 1, kClasses};
  rondel_tensor sample = {"signal", RONDEL_FLOAT32, 3, sample_shape, signal};
  rondel_tensor row = {"probabilities", RONDEL_FLOAT32, 3, row_shape, NULL};
  check(rondel_session_open(argv[1], 1, NULL, NULL, &session));
  check(rondel_stream_open(session, NULL, 0, &stream));
  check(rondel_stream_prepare(stream, &sample, 1, NULL));

  // No allocation, lock or system call in here.
  for (int step = 0; step < kSteps; ++step) {
    sample.data = &signal[step];
    row.data = streamed[step];
    check(rondel_stream_push_into(stream, &sample, 1, &row, 1));
  }

  // The same signal in one call.
  const int64_t whole_shape[] = {kSteps, 1, 1};
  const rondel_tensor whole = {"signal", RONDEL_FLOAT32, 3, whole_shape, signal};
  rondel_tensors* outputs;
  check(rondel_session_run(session, &whole, 1, NULL, &outputs));
  const float* at_once = rondel_tensors_entries(outputs)[0].data;
  int agreeing = 0;
  for (int i = 0; i < kSteps * kClasses; ++i) {
    const float difference = streamed[i / kClasses][i % kClasses] - at_once[i];
    agreeing += difference < 1e-5F && difference > -1e-5F;
  }
  printf("%d of %d values agree with one long call\n", agreeing, kSteps * kClasses);

  rondel_tensors_free(outputs);
  rondel_stream_close(stream);
  rondel_session_close(session);
  return 0;
}
