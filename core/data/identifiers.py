"""Find the numeric columns that name or number the samples.

Files are often sorted by outcome, so such a column can give the outcome away.
"""

import re

import numpy as np
from numpy.typing import NDArray

_THING = "sample|subject|subj|patient|participant|case|record|specimen|donor|animal|mouse|row|obs|observation"
_NAMED = re.compile(
    rf"(?i:(?:{_THING})[ ._-]?(?:id|ids|no|nr|num|number|name|names|index|code)|.*[ ._-]id|id[ ._-].*"
    r"|ids?|idx|index|samples?|subjects?|patients?|participants?|rownames?|mrn|barcode|accession"
    r"|unnamed: ?\d+|\.\.\.1)|.*[a-z]I[Dd]"
)
# More columns than this that look like row numbers are ranks.
MOST_COUNTERS = 3


def identifiers(names: list[str], x: NDArray[np.float64]) -> dict[int, str]:
    """The reason for each column of `x` that is no feature."""
    rows, count = x.shape
    whole = np.flatnonzero((x[:8] == np.round(x[:8])).all(0))
    whole = whole[((x[:, whole] == np.round(x[:, whole])) & (np.abs(x[:, whole]) < 1e150)).all(0)]
    found = {at: "it has no name" for at, name in enumerate(names) if not name}
    ordered = np.sort(x[:, whole], axis=0)
    distinct = (np.diff(ordered, axis=0) > 0).all(0)
    for at, name in enumerate(names):
        if _NAMED.fullmatch(name):
            known = x[:, at][~np.isnan(x[:, at])]
            if (known == np.round(known)).all():
                found[at] = "it names the samples"
    if rows < 8:
        return found

    # Distinct whole numbers count rows if they are in order, or fill their range too well for chance:
    # n draws from R values are all different with a probability of about exp(−n²/2R).
    steps = np.diff(x[:, whole], axis=0)
    in_order = ((steps > 0).all(0) | (steps < 0).all(0)) & (rows >= 12)
    span = ordered[-1] - ordered[0] + 1
    packed = (span == rows) | (rows * (rows - 1) / (2 * span) > np.log(1000 * max(len(whole), 1)))
    counters = whole[distinct & (in_order | packed)].tolist()
    if len(counters) > MOST_COUNTERS:
        counters = whole[distinct & in_order].tolist()[:MOST_COUNTERS]
    # Among many measurements with decimals, a leading column of distinct whole numbers is a code.
    if count > rows and len(whole) <= MOST_COUNTERS and 0 in whole[distinct]:
        counters.append(0)
    return dict.fromkeys(counters, "it numbers the rows") | found
