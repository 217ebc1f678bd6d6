"""Numbers as people write them: with a decimal comma, marks between thousands, or a typeset minus."""

import re
import unicodedata

from ...errors import InputError

_SIGN = r"[-+]?"
DECIMAL = re.compile(_SIGN + r"(\d+|[1-9]\d{0,2}(\.\d{3})+)?,\d+([eE][-+]?\d+)?")
GROUPED = re.compile(_SIGN + r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
DOT_GROUPED = re.compile(_SIGN + r"[1-9]\d{0,2}(\.\d{3})+")
_SPACED = re.compile(_SIGN + r"\d{1,3}([ '’]\d{3})+([.,]\d+)?")
#: A measurement with something added, such as <0.5, 12% or (3.1). It is neither a name nor safe to read.
DECORATED = re.compile(r"[<>≤≥~=$€£( ]*[-+]?[\d.,]*\d[ %)€-]*")


def plain(cell: str) -> str:
    """With ASCII digits and signs, and without spaces between thousands. Other text is left as it is."""
    text = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-")
    if _SPACED.fullmatch(text):
        return re.sub("[ '’]", "", text)
    return text if re.fullmatch(r"[-+.,\deE]+", text) else cell


class Marks:
    """Decides what a comma means in one table, from the first cell of each telling form."""

    def __init__(self, given: str, semicolons: bool) -> None:
        self.given, self.semicolons = given, semicolons

    def form(self, cell: str) -> str | None:
        decimal, grouped = DECIMAL.fullmatch(cell), GROUPED.fullmatch(cell)
        if decimal and grouped:
            return "either"
        return "comma" if decimal else "point" if grouped else None

    def decimal(self, seen: dict[str, str]) -> str:
        """The decimal mark, given where each form was first found."""
        if self.given != "auto":
            return self.given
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


def parse(cell: str, decimal: str) -> float | None:
    """None if the cell is no number with this decimal mark."""
    if decimal == "," and (DECIMAL.fullmatch(cell) or DOT_GROUPED.fullmatch(cell)):
        return float(cell.replace(".", "").replace(",", "."))
    if decimal == "." and GROUPED.fullmatch(cell):
        return float(cell.replace(",", ""))
    return None
