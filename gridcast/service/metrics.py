"""The status in Prometheus's text format."""

from prometheus_client import CollectorRegistry, Gauge, ProcessCollector, generate_latest

from gridcast.service.messages import Status


def metrics_text(status: Status) -> bytes:
    registry, command, issued_at = CollectorRegistry(), status.command, status.plan_issued_at
    age_s = (command.at - issued_at).total_seconds() if issued_at else None
    ProcessCollector(registry=registry)
    for name, meaning, label, values in (
        ("signal", "Each fresh signal, in the unit of its name.", "name", status.signals),
        ("setpoint_kw", "Each device's set-point.", "device", command.power_kw),
        ("operation", "1 for what the service is doing.", "operation", {command.operation: 1}),
        ("alarm", "1 for each alarm that is raised.", "key", {alarm.key: 1 for alarm in status.alarms}),
    ):
        gauge = Gauge(f"gridcast_{name}", meaning, [label], registry=registry)
        for key, value in values.items():
            gauge.labels(key).set(value)
    for name, meaning, number in (
        ("alarms", "How many alarms are raised.", len(status.alarms)),
        ("fallback", "1 while the fallback orders apply.", command.source == "fallback"),
        ("plan_age_seconds", "The age of the plan in force.", age_s),
        ("peak_kw", "The billing period's peak so far.", status.peak_kw),
        ("import_cap_kw", "The import that the batteries defend.", status.import_cap_kw),
    ):
        if number is not None:
            Gauge(f"gridcast_{name}", meaning, registry=registry).set(number)
    return generate_latest(registry)
