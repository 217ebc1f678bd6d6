"""Which of two classes counts as the event."""

import re

from ...errors import InputError, listing, suggestion
from .table import spelled

#: A class with one of these among its words is a control class, as `healthy donor` and `ER-negative` are.
_CONTROL = re.compile(
    r"\b(?:controls?|ctrl?s?|ctl|healthy|normal|(?<!triple )(?<!double )neg(?:ative)?|benign|wild ?type|wt"
    r"|sham|placebo|vehicle|mock|un(?:treated|affected|infected|exposed)|non ?(?:tumou?r|cancer|malignant)\w*"
    r"|no|not|none|absent|without|alive|living|surviv(?:ed|ors?)|censored|free)\b|^(?:hc|hv|nc|cn|con|false)$"
)
_NEGATION = r"(?:non|not|no|un|never|without) ?"


def plain(label: str) -> str:
    """A label without what does not matter: letter case, and how a number is written."""
    try:
        return spelled(float(label))
    except ValueError:
        return label.casefold()


def with_event_last(classes: list[str], positive: str | None, outcome: str) -> tuple[list[str], str]:
    """The classes with the one that counts as the event second, if there are two, and a sentence on that."""
    if len(classes) != 2:
        if positive is None:
            return classes, ""
        raise InputError(
            f"data.positive is for two classes, and the outcome {outcome} has {len(classes):,}: "
            f"{listing(classes)}. Remove the key, or come to two with data.where or data.classes."
        )
    if positive is not None:
        if plain(positive) not in map(plain, classes):
            raise InputError(
                f"data.positive: the outcome {outcome} has no class {positive!r}. "
                f"{suggestion(positive, classes)}"
            )
        ordered = sorted(classes, key=lambda label: plain(label) == plain(positive))
        return ordered, f"The event is {ordered[1]!r} (data.positive)."
    if (control := _control_class(classes)) is None:
        return classes, f"The event is {classes[1]!r}; data.positive changes that."
    ordered = sorted(classes, key=lambda label: label != control)
    return ordered, (
        f"The event is {ordered[1]!r}, since {control!r} looks like the control class; "
        "data.positive changes that."
    )


def _control_class(classes: list[str]) -> str | None:
    """The one of two classes that is named like a control class, or is the other's negation."""
    words = {label: _words(label) for label in classes}
    for label, other in (classes, classes[::-1]):
        if re.fullmatch(_NEGATION + re.escape(words[other]), words[label]):
            # Beside `not healthy`, the control class is `healthy`.
            return other if _CONTROL.search(words[other]) else label
    controls = [label for label in classes if _CONTROL.search(words[label])]
    return controls[0] if len(controls) == 1 else None


def _words(label: str) -> str:
    """`ER-` is `er negative`, and `HealthyControl` is `healthy control`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", re.sub(r"[-−]$", " negative", label))
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))
