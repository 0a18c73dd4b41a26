"""Columns, nodes and models in an operator's words."""

LABELS = {
    "load_kw": "Load",
    "pv_kw": "PV output",
    "wind_kw": "Wind output",
    "other_generation_kw": "Other generation",
    "temp_c": "Outdoor temperature",
    "ghi_wm2": "Sunshine",
    "wind_speed_ms": "Wind speed",
    "recent_readings": "The last hours",
    "recent_days": "The last days",
    "usual_day": "The last weeks",
    "year_before": "A year before",
    "similar_days": "Similar days",
    "calendar": "Calendar and holidays",
    "sun": "Sun and season",
    "frif": "Denoised last hours",
    "trend": "Trend so far",
    "blend": "Blend",
    "blend_chronos2": "Blend with Chronos-2",
    "chronos2": "Chronos-2",
    "rbagcn_pretrained": "Pretrained RBAGCN",
    "rbagcn_adapted": "Adapted RBAGCN",
    "rbagcn_no_edges": "RBAGCN without edges",
    "lightgbm": "LightGBM",
    "seasonal_naive": "Seasonal naive",
    "persistence": "Persistence",
    **{name: name.upper().replace("_", "-") for name in ("rbagcn", "dtcn", "hedam", "ga_dnn", "abmo_ann")},
    **{name: name.upper() for name in ("rnn", "lstm", "gru", "ann")},
}
UNITS = {
    "kw": "kW",
    "kwh": "kWh",
    "kvar": "kvar",
    "c": "°C",
    "wm2": "W/m²",
    "ms": "m/s",
    "v": "V",
    "pct": "%",
}
CELL_LABELS = {
    "lfp_naumann": "LFP, 3 Ah",
    "lfp_250ah": "LFP, prismatic",
    "nmc_50ah": "NMC, large format",
    "nmc_schmalstieg": "NMC, 2 Ah",
}


def label(name: str) -> str:
    """A user's own column keeps its name, with spaces and its unit: `chiller_kw` is "Chiller (kW)"."""
    stem = name.rpartition("_")[0] if unit(name) else name
    return LABELS.get(name) or stem.replace("_", " ").capitalize() + (
        f" ({unit(name)})" if unit(name) else ""
    )


def unit(column: str) -> str:
    stem, _, ending = column.rpartition("_")
    return UNITS.get(ending, "") if stem and not stem.endswith("_per") else ""


def cell_label(name: str) -> str:
    return CELL_LABELS.get(name, name)
