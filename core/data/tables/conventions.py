"""What well-known tools write into a table beside the measurements."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from ...errors import listing
from .table import Table

#: Columns about the features that may hold numbers, as featureCounts, DESeq2 and others name them.
_DESCRIBES_FEATURES = re.compile(
    r"(?:(?:gene|transcript|tx|exon|feature|probe|peak|effective|sequence|chrom)[ ._-]?)?"
    r"(?:start|end|stop|length|width|strand|pos|position|bp|cm)|chr|chrom|chromosome|seqnames?|mapinfo"
    r"|gc(?:[ ._-]?content)?"
    r"|(?:ncbi[ ._-]?)?(?:entrez|gene|tax|taxon|probe|row|hgnc|locus)?[ ._-]?(?:gene[ ._-]?)?ids?"
    r"|entrez(?:[ ._-]?gene)?|(?:gene[ ._-]?)?(?:symbol|names?)|description|basemean|aveexpr|lfcse|stat"
    r"|log2?[ ._-]?(?:fc|foldchange|cpm)|(?:adj[ ._-]?)?[pq][ ._-]?(?:val|value)|padj|fdr"
    r"|(?:row |average )?(?:m/?z|rt|retention[ ._-]?time|mass)(?: ?[(\[]\w+[)\]])?|score|total|mean"
    r"|.*detection[ ._-]?p[ ._-]?val(?:ue)?(?:\.\d+)?",
    re.IGNORECASE,
)
#: Counts of the reads that HTSeq, STAR and HUMAnN gave to no feature, and MaxQuant's decoys and contaminants.
_NO_FEATURE = re.compile(
    r"_{0,2}(?:no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(?:unmapped|multimapping|noFeature|ambiguous)|UNMAPPED|UNINTEGRATED.*|(?:REV|CON)__.*"
)
#: MaxQuant marks with a + in these columns the rows that are no proteins of the sample.
_FLAGS = ("Reverse", "Potential contaminant", "Contaminant", "Only identified by site")
#: MaxQuant, FragPipe and GenomeStudio write several columns for each sample. The measurements have this text
#: before and after the sample's name. The most processed come first.
MEASURES = (
    ("LFQ intensity ", ""),
    ("Reporter intensity corrected ", ""),
    ("Reporter intensity ", ""),
    ("Intensity ", ""),
    ("", " MaxLFQ Intensity"),
    ("", " Intensity"),
    ("", ".AVG_Signal"),
    ("", ".AVG_Beta"),
)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = re.compile(rf"\d\d?[-. ]+{_MONTH}|{_MONTH}-\d\d|\d{{4}}-\d\d-\d\d(?: 00:00:00)?", re.IGNORECASE)
_PLINK = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]


def describes_features(name: str) -> bool:
    """Whether a column of this name, in a table with features in rows, is no sample."""
    return _DESCRIBES_FEATURES.fullmatch(name) is not None


def names_no_feature(name: str) -> bool:
    """Whether this is a tool's summary or decoy, such as HTSeq's `__no_feature`."""
    return _NO_FEATURE.fullmatch(name) is not None


def flagged_rows(table: Table) -> dict[str, list[int]]:
    """By the column that marks them, the rows that MaxQuant says to leave out."""
    columns = {name: at for name in _FLAGS for at in table.find_all(name)}
    marked = {name: table.words.get(at, {}).items() for name, at in columns.items()}
    return {
        name: rows for name, cells in marked.items() if (rows := [row for row, mark in cells if mark == "+"])
    }


def on_dates(features: Sequence[str]) -> Iterator[str]:
    """A warning if a few of the features' names are dates."""
    dates = [name for name in features if _DATE.fullmatch(name)]
    if 0 < 2 * len(dates) < len(features):
        yield (
            f"Warning: {listing(dict.fromkeys(dates), 4)} looks like a gene symbol that Excel changed to a "
            "date, as it changes SEPT2 to 2-Sep. Correct the names, or other files will not match."
        )


def mark_plink_columns(table: Table) -> None:
    """In PLINK's raw format, six columns describe the sample, and a phenotype of −9 is missing.

    So is one of 0, if the others are 1 for a control and 2 for a case.
    """
    if table.names[: len(_PLINK)] != _PLINK:
        return
    table.annotations |= set(range(len(_PLINK)))
    column = _PLINK.index("PHENOTYPE")
    phenotypes = table.numbers[:, column]
    codes = [-9, 0] if {1, 2} <= set(phenotypes.tolist()) and np.nanmax(phenotypes) == 2 else [-9]
    missing = np.isin(phenotypes, codes)
    table.written[column] = np.where(missing, "", table.text(column)).tolist()
    phenotypes[missing] = np.nan
