"""What a page is made of. The template shows each block by its class's name."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Text:
    """A paragraph."""

    text: str


@dataclass(frozen=True)
class Steps:
    """A numbered list."""

    steps: list[str]


@dataclass(frozen=True)
class Formula:
    """A sum, with a line for each term after its start."""

    start: str
    terms: list[str]


@dataclass(frozen=True)
class Sheet:
    """A table of text. The first `text_columns` columns are words, and the others are numbers."""

    title: str
    headings: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    terms: dict[str, str] = field(default_factory=dict)  # what some of its words mean


@dataclass(frozen=True)
class Plot:
    """A finished picture with its words."""

    name: str  # of its file
    title: str
    caption: str
    png: bytes
    svg: bytes
    inches: float  # across


Block = Text | Steps | Formula | Sheet | Plot
