// Arduino's PDM library, playing raw PCM from the file RECORDING.
#include <cstring>

static struct PDMClass {
  char buffer[1024];
  size_t held, taken;
  void (*callback)();
  FILE *file;

  void onReceive(void (*function)()) { callback = function; }
  int begin(int channels, int rate);
  int available() { return held - taken; }
  int read(void *to, size_t size) {
    std::memcpy(to, buffer + taken, size);
    taken += size;
    return size;
  }
} PDM;

int PDMClass::begin(int channels, int rate) {
  file = std::fopen(RECORDING, "rb");
  interrupt = [] {
    PDM.taken = 0, PDM.held = std::fread(PDM.buffer, 1, sizeof PDM.buffer, PDM.file);
    PDM.callback();
    return PDM.held > 0;
  };
  return channels == 1 && rate == 16000;
}
