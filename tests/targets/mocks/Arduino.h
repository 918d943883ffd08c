// The little of the Arduino core that the sketches use, on standard output.
#include <cstdio>

static struct {
  void begin(long) {}
  explicit operator bool() { return true; }
  void print(const char *text) { std::printf("%s", text); }
  void print(double value) { std::printf("%.2f", value); }
  void println(const char *text = "") { std::puts(text); }
} Serial;

void setup();
void loop();
bool (*interrupt)();

int main() {
  setup();
  do loop();
  while (interrupt && interrupt());
}
