"""Numbers as people write them: with a decimal comma, marks between thousands, or a typeset minus."""

import re
import unicodedata

from ...errors import InputError

PLAIN = r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[iI]nf)"
SWAP_MARKS = str.maketrans(",.", ".,")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_SPACED = re.compile(r"[-+]?\d{1,3}([ '’]\d{3})+([.,]\d+)?")
SPREADSHEET_ERROR = re.compile(r"#[A-Z][A-Z/0_]+[!?]")
#: A measurement gone wrong, such as <0.5, 12%, (3.1) or #DIV/0!. It is neither a name nor safe to read.
DECORATED = re.compile(rf"[<>≤≥~=$€£( ]*[-+]?[\d.,]*\d[ %)€-]*|{SPREADSHEET_ERROR.pattern}")


def parse(cell: str, decimal: str) -> float | None:
    """None if the cell is no number with this decimal mark."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-")
    text = text.translate(SWAP_MARKS) if decimal == "," else text
    if _GROUPED.fullmatch(text):
        text = text.replace(",", "")
    elif _SPACED.fullmatch(text):
        text = re.sub("[ '’]", "", text)
    return float(text) if re.fullmatch(PLAIN, text) else None


class Marks:
    """Decides what a comma means in one table, from the first cell of each telling form."""

    def __init__(self, given: str, semicolons: bool) -> None:
        self.given, self.semicolons = given, semicolons

    def form(self, cell: str) -> str | None:
        """The decimal mark with which a cell is a number: `comma`, `point`, `either` or none."""
        comma, point = (parse(cell, mark) is not None for mark in ",.")
        if comma and point:
            return "either" if "," in cell else None
        return "comma" if comma else "point" if point else None

    def decimal(self, seen: dict[str, str]) -> str:
        """The decimal mark, given where each form was first found."""
        comma, point, either = (seen.get(form) for form in ("comma", "point", "either"))
        if comma and point:
            raise InputError(
                f"{comma} has a decimal comma, but {point} has a decimal point. Use one mark throughout."
            )
        if either and not (comma or point or self.semicolons):
            raise InputError(
                f"{either} could have a decimal comma or a thousands separator. "
                'Set data.decimal to "," or "." (for predict, --decimal).'
            )
        return "," if comma or (either and not point) else "."
