"""The message that makes Home Assistant show the site as one device."""

import json
import re
from collections.abc import Iterator
from hashlib import sha256
from math import ceil
from typing import Any

from gridcast.service.links.base import PV
from gridcast.site import Site

POWER = {"device_class": "power", "unit_of_measurement": "kW", "state_class": "measurement"}
PERCENT = {"device_class": "battery", "unit_of_measurement": "%", "state_class": "measurement"}
LONGEST_STATE = 255
PLAN_COLUMNS = ("timestamp", "grid_kw", "battery_kw", "soc")
"""Home Assistant records no more than 16 kB of attributes."""

Entity = dict[str, Any]


def discovery(site: Site, prefix: str, discovery_prefix: str) -> tuple[str, str]:
    """Return the topic and the payload."""
    device_id, entities = _identifier(prefix), dict[str, Entity]()
    for key, entity in _entities(site, prefix):
        ids = {"unique_id": f"{device_id}_{_identifier(key)}"}
        ids["default_entity_id"] = f"{entity['platform']}.{_slug(f'{prefix} {key}')}"
        entities[_identifier(key)] = entity | ids
    config = {
        "device": {"identifiers": [device_id], "name": site.name, "manufacturer": "gridcast"},
        "origin": {"name": "gridcast"},
        "availability_topic": f"{prefix}/availability",
        "components": entities,
    }
    return f"{discovery_prefix}/device/{device_id}/config", json.dumps(config)


def _entities(site: Site, prefix: str) -> Iterator[tuple[str, Entity]]:
    def sensor(name: str, topic: str, value: str, **more: Any) -> Entity:
        """It lapses with the set-points, even if the service hangs and the last will is not sent."""
        state = {"state_topic": f"{prefix}/{topic}", "value_template": f"{{{{ {value} }}}}"}
        lapses = {"expire_after": ceil(site.service.valid_seconds)}
        return {"platform": "sensor", "name": name} | state | lapses | more

    def button(name: str, topic: str, **request: Any) -> Entity:
        press = {"command_topic": f"{prefix}/{topic}", "payload_press": json.dumps(request)}
        return {"platform": "button", "name": name} | press

    for key, name in (("grid", "Grid"), ("load", "Load"), (PV, "PV")):
        yield f"{key} power", sensor(f"{name} power", "status", _get("signals", f"{key}_kw"), **POWER)
    for name, column in ((battery.name, battery.column) for battery in site.battery):
        soc = _get("signals", f"{name}_soc")
        percent = f"none if {soc} is none else (100 * {soc}) | round(1)"
        yield f"{name} power", sensor(f"{name} power", "status", _get("signals", column), **POWER)
        yield f"{name} charge", sensor(f"{name} charge", "status", percent, **PERCENT)
        yield f"{name} mode", sensor(f"{name} mode", "setpoints", _get("modes", name))
    for name in (asset.name for asset in site.assets):
        yield f"{name} setpoint", sensor(f"{name} set-point", "setpoints", _get("power_kw", name), **POWER)
        yield f"{name} advice", sensor(f"{name} advice", "setpoints", _get("advised_kw", name), **POWER)
    if site.pv.curtailable:
        yield "pv limit", sensor("PV limit", "setpoints", "value_json.pv_limit_kw", **POWER)
    yield "peak", sensor("Peak so far", "status", "value_json.peak_kw", **POWER)
    yield "operation", sensor("Operation", "setpoints", "value_json.operation")
    yield "reason", sensor("Reason", "setpoints", f"value_json.reason[:{LONGEST_STATE}]")

    problem = sensor("Problem", "status", "'ON' if value_json.alarms else 'OFF'", device_class="problem")
    alarms = _attributes(f"{prefix}/status", "{'alarms': value_json.alarms | map(attribute='text') | list}")
    yield "problem", problem | alarms | {"platform": "binary_sensor"}
    columns = (f"'{c}': value_json.steps | map(attribute='{c}', default='') | list" for c in PLAN_COLUMNS)
    steps = _attributes(f"{prefix}/plan", f"{{{', '.join(columns)}}}")
    yield "plan", sensor("Plan", "status", "value_json.plan_issued_at", device_class="timestamp") | steps

    cap = {
        "platform": "number",
        "name": "Import cap for an hour",
        "state_topic": f"{prefix}/status",
        "value_template": "{{ value_json.cap.cap_kw if value_json.cap else none }}",
        "command_topic": f"{prefix}/import-cap",
        "command_template": '{"cap_kw": {{ value }}}',
    }
    limits = {"min": 0, "max": site.grid.import_limit_kw or 100_000, "step": 0.1, "mode": "box"}
    yield "import cap", cap | limits | {"unit_of_measurement": "kW"}
    yield "lift cap", button("Lift the cap", "import-cap", cap_kw=None)
    yield "pause", button("Pause for an hour", "pause", minutes=60)
    yield "resume", button("Resume", "pause", minutes=0)
    yield "replan", button("Plan again", "replan")


def _get(table: str, name: str) -> str:
    """A name is quoted, so that it stays text in Home Assistant's template."""
    return f"value_json.{table}.get({json.dumps(name, ensure_ascii=False)})"


def _attributes(topic: str, mapping: str) -> Entity:
    return {"json_attributes_topic": topic, "json_attributes_template": f"{{{{ {mapping} | tojson }}}}"}


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")


def _identifier(text: str) -> str:
    """Names that differ only outside ASCII must not share one."""
    return f"{_slug(text)}_{sha256(text.encode()).hexdigest()[:6]}"
