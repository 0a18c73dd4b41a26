// The Arduino port, for the ESP32 core 3. NOT built with Arduino's tools, and NOT run on hardware.
// build_opt.h holds the compiler flags that make its floats round as the tested builds' do.
#include "src/esp_board.h"
#include "src/hal.h"

extern "C" void gc_hal_send(char byte)
{
    Serial.write(byte);
}

void setup()
{
    Serial.begin(115200);
    gc_esp_start();
}

void loop()
{
    gc_esp_tick();
    while (Serial.available())
        gc_node_receive((char)Serial.read());
    delay(1);
}
