"""The operator's page. It is a shell with no site data but the name, and fills itself from the API."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files

from jinja2 import Template
from starlette.responses import HTMLResponse


def page_response(title: str) -> HTMLResponse:
    template, policy = _shell()
    headers = {"Content-Security-Policy": policy, "Cache-Control": "no-store"}
    return HTMLResponse(template.render(title=title), headers=headers)


@cache
def _shell() -> tuple[Template, str]:
    """Return the page, and a policy that lets it run its own script alone and reach only this service."""
    page, style, chart, main = (
        (files(__package__) / name).read_text("utf-8")
        for name in ("page.html", "page.css", "chart.js", "page.js")
    )
    template = Template(page, autoescape=True)
    template.globals.update(style=style, script=chart + main)
    policy = (
        f"default-src 'none'; connect-src 'self'; img-src data:; style-src {_digest(style)}; "
        f"script-src {_digest(chart + main)}; form-action 'none'; frame-ancestors 'none'"
    )
    return template, policy


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
