"""Does the work that would otherwise fall to the first request for each page."""

from wavewatch.app.core.rendering import environment

# What people open first, and after an alert.
_FIRST = ("base.html", "macros.html", "incidents/", "fleet/", "jobs/", "captures/", "nodes/")


def compile_templates() -> None:
    """It takes over a second in all, so it runs in a thread, and pulses do not wait for it."""
    jinja = environment()
    names = jinja.list_templates()
    for name in [name for start in _FIRST for name in names if name.startswith(start)] + names:
        jinja.get_template(name)
