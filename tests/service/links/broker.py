"""A real mosquitto on loopback, and a client that hears everything on it."""

import asyncio
import getpass
import json
import os
import shutil
import socket
import subprocess
from contextlib import asynccontextmanager

import aiomqtt

from tests.node.helpers import require
from tests.service.links.helpers import free_port, until

PASSWORD = "correct-horse-7f3a"


class Broker:
    """`port` is open to all. After `secure`, `secure_port` takes TLS and a password."""

    def __init__(self, folder):
        self.program = shutil.which("mosquitto", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
        require(["mosquitto"] * (not self.program) + ["openssl"] * (not shutil.which("openssl")))
        self.folder, self.port, self.secure_port, self.process = folder, free_port(), free_port(), None
        self.config = [f"user {getpass.getuser()}", "per_listener_settings true", "set_tcp_nodelay true"]
        self.config += [f"listener {self.port} 127.0.0.1", "allow_anonymous true"]

    def certificate(self, name, alternative_name="IP:127.0.0.1"):
        key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
        names = f"-subj /CN={name} -addext subjectAltName={alternative_name}"
        self._run(f"openssl req -x509 {key} {names} -out {name}.pem")
        return self.folder / f"{name}.pem"

    def secure(self, *config, alternative_name="IP:127.0.0.1"):
        """Return the keys under `[service.mqtt]` that reach it."""
        certificate = self.certificate("broker", alternative_name)
        self._run(f"mosquitto_passwd -b -c passwords gridcast {PASSWORD}")
        self.config += [f"listener {self.secure_port} 127.0.0.1", "password_file passwords"]
        self.config += ["certfile broker.pem", "keyfile broker.key", *config]
        login = 'username = "gridcast"\npassword_env = "MQTT_PASSWORD"'
        return f'host = "127.0.0.1"\nport = {self.secure_port}\n{login}\nca_file = "{certificate}"\n'

    async def start(self):
        (self.folder / "mosquitto.conf").write_text("\n".join([*self.config, "log_dest none", ""]))
        self.process = subprocess.Popen([self.program, "-c", "mosquitto.conf"], cwd=self.folder)
        await until(self._is_listening)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @asynccontextmanager
    async def listener(self):
        async with aiomqtt.Client("127.0.0.1", self.port) as client:
            await client.subscribe("#", qos=1)
            listener = Listener(client)
            listening = asyncio.create_task(listener.listen())
            try:
                yield listener
            finally:
                listening.cancel()
                await asyncio.gather(listening, return_exceptions=True)

    def _run(self, command):
        subprocess.run(command.split(), cwd=self.folder, check=True, capture_output=True)

    def _is_listening(self):
        assert self.process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Listener:
    def __init__(self, client):
        self.client, self.messages = client, []

    async def listen(self):
        async for message in self.client.messages:
            self.messages.append(message)

    def heard(self, topic):
        return [message.payload.decode() for message in self.messages if message.topic.value == topic]

    async def hears(self, topic, payload):
        await until(lambda: self.heard(topic)[-1:] == [payload])

    async def say(self, topic, content, retain=False):
        payload = content if isinstance(content, str | bytes) else json.dumps(content)
        await self.client.publish(topic, payload, qos=1, retain=retain)
