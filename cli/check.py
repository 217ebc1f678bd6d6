"""`sparsinv check`."""

from .console import console
from .loading import loading
from .options import SetOption, SpecArgument


def check(spec: SpecArgument, settings: SetOption = None) -> None:
    """Read a spec and its data, and say what was understood. Nothing is fitted."""
    from sparsinv.spec.load import Draft

    draft = Draft.read(spec, settings or [])
    checked = draft.spec()

    with loading():
        from sparsinv.data.load import load

    data = load(checked)  # before torch is imported, so that a mistake in the data is reported at once

    with loading():
        from sparsinv.report.blocks import Sheet
        from sparsinv.study.preview import Preview

        from .show import show_lines, show_sheets

    preview, output = Preview(checked, data), console()
    show_lines(output, preview.facts())
    show_sheets(output, [Sheet(*each) for each in preview.counts()])
    closing = (
        [f"The sweep has {len(draft.points()):,} runs. This is the spec without it."] if checked.sweep else []
    )
    show_lines(
        output, ["", *closing, *(f"Warning: {each}" for each in preview.warnings), "Nothing was fitted."]
    )
