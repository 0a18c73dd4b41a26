// The Arduino port, for the ESP32 core 3. NOT built with Arduino's tools, and NOT run on hardware.
#include "src/hal.h"

extern "C" void gc_hal_send(char byte)
{
    Serial.write(byte);
}

void setup()
{
    Serial.begin(115200);
    gc_node_start();
}

void loop()
{
    while (Serial.available())
        gc_node_receive((char)Serial.read());
    delay(1);
}
