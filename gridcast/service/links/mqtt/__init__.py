"""MQTT: signals and requests in, set-points and the status out, and Home Assistant's discovery."""
