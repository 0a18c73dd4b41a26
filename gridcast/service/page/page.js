
const $ = (id) => document.getElementById(id);
const main = document.querySelector("main");
const shown = { status: null, plan: null, past: null, drawnAt: 0 };

// A token in the address's fragment is never sent to a server. It is kept for this origin alone.
const given = new URLSearchParams(location.hash.slice(1)).get("token");
if (given) {
  localStorage.token = given;
  history.replaceState(null, "", location.pathname);
}

async function api(path, method = "GET", body = undefined) {
  const headers = localStorage.token ? { Authorization: `Bearer ${localStorage.token}` } : {};
  const response = await fetch(`api/v1/${path}`, { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(8000) });
  const content = await response.json();
  if (!response.ok) throw Object.assign(new Error(content.detail), { status: response.status });
  return content;
}

function element(name, className, ...children) {
  const node = Object.assign(document.createElement(name), { className });
  node.append(...children);
  return node;
}

function list(id, texts) {
  const joined = texts.join("\n");
  if ($(id).shown !== joined) $(id).replaceChildren(...texts.map((text) => element("li", "", text)));
  $(id).shown = joined;
}

const number = (value, digits) => value.toLocaleString("en", { maximumFractionDigits: digits, minimumFractionDigits: digits }).replace("-", "−");
const kw = (value) => (value == null ? "–" : `${number(value, Math.abs(value) < 100 ? 1 : 0)}\u00a0kW`);
const percent = (share) => (share == null ? "–" : `${Math.round(100 * share)}%`);
const money = (value) => (value == null ? "–" : `${number(value, Math.abs(value) < 1000 ? 2 : 0)} ${shown.plan.currency ?? ""}`);
const total = (values) => (values.some((value) => value != null) ? values.reduce((sum, value) => sum + (value ?? 0), 0) : null);
const formats = {};

function clock(time, withDay = false) {
  const options = { timeZone: shown.status.timezone, hour: "2-digit", minute: "2-digit", weekday: withDay ? "short" : undefined };
  return (formats[withDay] ??= new Intl.DateTimeFormat("en-GB", options)).format(new Date(time));
}

function card(title, value, note, kind, share) {
  const parts = [element("span", "quiet", title), element("strong", "", value)];
  if (share != null) {
    parts.push(element("div", `bar ${kind}`, element("div", "")));
    parts[2].firstChild.style.width = `${100 * Math.min(Math.max(share, 0), 1)}%`;
  }
  return element("div", "card", ...parts, element("span", "quiet", note));
}

function showStatus() {
  const { status, plan } = shown, { command, signals, assets } = status, now = Date.parse(command.at);
  const named = (...groups) => Object.keys(assets).filter((name) => groups.includes(assets[name]));
  const power = (names, sign = 1) => total(names.map((name) => (`${name}_kw` in signals ? sign * signals[`${name}_kw`] : null)));
  const batteries = named("battery"), batteryKw = power(batteries), isFallback = command.source === "fallback";
  const operation = command.operation === "controlling" && isFallback ? "fallback" : command.operation;

  $("site").textContent = status.site;
  document.title = `${status.alarms.length ? "⚠ " : ""}${status.site}`;
  $("clock").textContent = `${clock(now, true)} at the site`;
  $("operation").className = `badge ${operation}`;
  $("operation").textContent = {
    controlling: "Following the plan", fallback: "Fallback orders", watching: "Only watching", stopped: "Stopped",
    paused: `Paused until ${clock(status.paused_until ?? now)}`,
  }[operation];
  list("alarms", status.alarms.map((alarm) => `${alarm.text} Since ${clock(alarm.since, true)}.`));

  const action = (value) => (Math.abs(value) < 0.05 ? "rests" : `${value > 0 ? "discharges" : "charges"} at ${kw(Math.abs(value))}`);
  const advised = total(batteries.map((name) => command.advised_kw[name]));
  $("doing").textContent = batteryKw == null ? "" : `The battery ${action(batteryKw)}.`;
  $("why").textContent = command.reason + (command.operation === "controlling" || advised == null ? "" : ` Under control, the battery ${action(advised)}.`);

  const supplies = total([...["pv_kw", "wind_kw", "other_generation_kw"].map((name) => signals[name]), power(named("generator"))]);
  const devices = named("ev", "device"), devicesKw = power(devices, -1), hasDevices = devicesKw != null;
  const isPvOnly = supplies === signals.pv_kw;
  drawFlows($("flows"), [
    { name: signals.grid_kw < 0 ? "Export" : "Import", kind: "grid", kw: signals.grid_kw, x: 48, y: 105 },
    { name: "Building", kind: "load", kw: "load_kw" in signals ? -signals.load_kw : null, x: 292, y: hasDevices ? 72 : 105 },
    hasDevices && { name: devices.length > 1 ? "Devices" : devices[0].slice(0, 14), kind: "price", kw: devicesKw, x: 292, y: 138 },
    supplies != null && { name: isPvOnly ? "PV" : "Generation", kind: "pv", kw: supplies, x: 170, y: 23 },
    batteries.length && { name: "Battery", kind: "battery", kw: batteryKw, x: 170, y: 187 },
  ].filter(Boolean), kw);

  const step = plan?.steps.findLast((each) => Date.parse(each.timestamp) <= now), soFar = plan?.so_far, cap = status.import_cap_kw;
  const cards = batteries.map((name) => {
    const soc = signals[`${name}_soc`], planned = step?.[`${name}_soc`] ?? step?.soc;
    const end = step && clock(Date.parse(step.timestamp) + 60e3 * plan.step_minutes);
    return card(`Charge of ${name}`, percent(soc), step ? `Planned: ${percent(planned)} by ${end}` : "", "battery", soc);
  });
  if (status.peak_kw != null) {
    const held = command.operation === "controlling" ? "Import is held" : "Control would hold import";
    const note = cap == null ? "No cap applies now" : `${held} under ${kw(cap)}`;
    cards.push(card("Peak this month", kw(status.peak_kw), note, "grid", cap ? status.peak_kw / cap : null));
  }
  const parts = soFar?.demand ? `Before wear. ${money(soFar.demand)} of it is on the demand charge, which a later peak can change` : "Before wear. Charging counts as a cost until the energy is used";
  const credit = command.operation === "watching" ? "The battery saved this month" : "Saved this month";
  if (batteries.length) cards.push(card(credit, money(soFar?.saving), soFar ? parts : "Known after the plan's first full step"));
  if (step) cards.push(card("A kWh costs now", `${number(step.import_price, 3)} ${plan.currency ?? ""}`, `Export earns ${number(step.export_price, 3)} a kWh`));
  for (const session of status.sessions) cards.push(card(`${session.name} still needs`, `${number(session.needed_kwh, 1)} kWh`, `Leaves ${clock(session.depart, true)}`));
  if (status.cap) cards.push(card("Requested import cap", kw(status.cap.cap_kw), `Until ${clock(status.cap.until, true)}`));
  $("cards").replaceChildren(...cards);

  $("resume").hidden = !status.paused_until && !status.alarms.some((alarm) => alarm.key === "signs");
  $("lift").hidden = !status.cap;
  const cars = $("session").elements.name;
  if (!cars.length) cars.append(...named("ev").map((name) => new Option(name, name)));
  $("session").hidden = !cars.length;
}

function showPlan() {
  const { status, plan, past } = shown, now = Date.parse(status.command.at);
  const coming = (plan?.reasons ?? []).filter((reason) => Date.parse(reason.end) > now).slice(0, 6);
  list("reasons", plan ? (coming.length ? coming.map((reason) => reason.sentence) : ["The plan needs no action."]) : ["There is no plan yet. The first needs readings, and takes a little longer, since it trains the forecasts."]);
  list("warnings", plan?.warnings ?? []);
  list("notes", plan?.notes ?? []);
  $("issued").textContent = plan ? `Planned at ${clock(plan.issued_at)}, until ${clock(plan.end, true)}` : "";
  $("issued").parentNode.hidden = !plan;

  const times = past.times.map(Date.parse), stepMs = 60e3 * plan?.step_minutes;
  const behind = (values, scale = 1) => (values ?? []).map((value, k) => [times[k], times[k] + 300e3, value == null ? null : scale * value]);
  const ahead = (name, scale = 1) => (plan?.steps ?? []).map((step) => [Date.parse(step.timestamp), Date.parse(step.timestamp) + stepMs, step[name] == null ? null : scale * step[name]]);
  // A planned level is that of a step's end, so only the five minutes in which it changes are drawn.
  const joined = (name, scale) => [...behind(past.planned[name], scale).filter(([start]) => !(start >= Date.parse(plan?.start))), ...ahead(name, scale)];
  const levels = (points) => points.reduce((kept, point) => (kept.at(-1)?.[2] === point[2] && point[1] - kept.at(-1)[0] <= stepMs ? (kept.at(-1)[1] = point[1]) : kept.push([...point]), kept), []);
  const isWide = $("chart").parentNode.clientWidth > 630;
  const panels = [
    { title: "Power, kW", height: isWide ? 210 : 160, lines: [
      { kind: "battery", name: "battery", area: true, points: behind(past.measured.battery_kw) },
      { kind: "battery planned", name: "planned battery", points: joined("battery_kw") },
      { kind: "cap", name: "cap", points: ahead("import_cap_kw").filter(([, , value]) => value < 2 * Math.max(...ahead("load_kw").map((point) => point[2]))) },
      { kind: "grid planned", name: "planned grid", points: joined("grid_kw") },
      { kind: "grid", name: "grid", points: behind(past.measured.grid_kw) },
    ] },
    Object.values(status.assets).includes("battery") && { title: "Charge, %", height: 76, marks: [0, 50, 100], lines: [
      { kind: "battery planned", name: "planned charge", level: true, points: levels(joined("soc", 100)) },
      { kind: "battery", name: "charge", level: true, points: behind(past.measured.soc, 100) },
    ] },
    { title: "Price of a kWh", height: 56, lines: [{ kind: "price", name: "price", points: joined("import_price") }] },
  ].filter((panel) => panel && panel.lines.some((line) => line.points.some((point) => point[2] != null)));
  $("chart").hidden = $("legend").hidden = !panels.length;
  if (!panels.length) return void ($("pointed").textContent = "The chart appears with the first plan, or after five minutes of readings.");
  const describe = (time) => {
    const values = panels.flatMap((panel) => panel.lines).flatMap(({ name, points }) => {
      const value = points.find(([start, end]) => start <= time && time < end)?.[2];
      return value == null ? [] : `${name} ${name === "price" ? number(value, 3) : name.endsWith("charge") ? percent(value / 100) : kw(value)}`;
    });
    $("pointed").textContent = `${clock(time, true)}: ${values.join(" · ") || "nothing is known"}`;
  };
  const from = Math.max(now - (isWide ? 24 : 10) * HOUR, Math.min(times[0] ?? now, now - 2 * HOUR));
  const until = Math.max(Math.min(now + (isWide ? 24 : 14) * HOUR, Date.parse(plan?.end) || now), now + HOUR);
  drawChart($("chart"), panels, { from, until, now, format: clock, describe });
  describe(now);
}

async function refresh() {
  try {
    const status = (shown.status = await api("status")), now = Date.parse(status.command.at);
    const isNewPlan = Date.parse(status.plan_issued_at) !== Date.parse(shown.plan?.issued_at) && (status.plan_issued_at || shown.plan);
    const isDue = isNewPlan || Math.abs(now - shown.drawnAt) > 60e3;
    [$("login").hidden, main.hidden, main.className] = [true, false, ""];
    if (isNewPlan) shown.plan = status.plan_issued_at ? await api("plan") : null;
    showStatus();
    if (!isDue) return;
    const [past, events] = await Promise.all([api("timeline"), api("events")]);
    Object.assign(shown, { past, drawnAt: now });
    list("events", events.slice(0, 30).map((event) => `${clock(event.at, true)} · ${event.kind} · ${event.text}`));
    showPlan();
  } catch (error) {
    if (error.status === 401) {
      [$("login").hidden, main.hidden] = [false, true];
      $("login").querySelector(".answer").textContent = localStorage.token ? "That is not the token." : "";
      return;
    }
    [main.hidden, main.className] = [false, "lost"];
    list("alarms", [`The service does not answer (${error.message}). What this page shows is out of date.`]);
  }
}

async function send(form, path, method, body) {
  const answer = form.querySelector(".answer");
  try {
    await api(path, method, body);
    answer.textContent = "Done.";
    setTimeout(() => answer.textContent === "Done." && (answer.textContent = ""), 5000);
  } catch (error) {
    answer.textContent = error.message;
  }
  shown.drawnAt = 0;
  await refresh();
}

function onSubmit(id, act) {
  $(id).onsubmit = (event) => {
    event.preventDefault();
    act(Object.fromEntries(new FormData($(id))), $(id));
  };
}

onSubmit("login", ({ token }) => ((localStorage.token = token.trim()), refresh()));
onSubmit("pause", ({ minutes }, form) => send(form, "pause", "PUT", { minutes: +minutes }));
onSubmit("cap", ({ cap_kw, minutes }, form) => send(form, "import-cap", "PUT", { cap_kw: +cap_kw, minutes: +minutes }));
onSubmit("session", (session, form) => send(form, "ev-sessions", "POST", { ...session, needed_kwh: +session.needed_kwh }));
$("resume").onclick = () => send($("pause"), "pause", "PUT", { minutes: 0 });
$("lift").onclick = () => send($("cap"), "import-cap", "PUT", { cap_kw: null });
addEventListener("resize", () => shown.past && showPlan());

(async function poll() {
  if (!document.hidden && $("login").hidden) await refresh();
  setTimeout(poll, 2000);
})();
