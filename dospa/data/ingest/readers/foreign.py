"""Formats that dospa does not read. Naming them beats a guess that takes them for a table."""

import re

from dospa.data.ingest.readers.base import Request
from dospa.data.ingest.readers.input_file import InputFile
from dospa.errors import DospaError

_AS_PARQUET = "save it as Parquet, CSV or .npz"
_AS_LIBSVM = "convert it to LIBSVM text, or pass its rows to dospa.import_data as sparse chunks"
_SIGNATURES = {
    rb"MATLAB [\d.]+ MAT-file": f"a MATLAB file; {_AS_PARQUET}",
    rb"\x89HDF": f"HDF5; pass its h5py dataset to dospa.import_data, or {_AS_PARQUET}",
    rb"ARROW1\0|FEA1\0|\xff\xff\xff\xff": f"Feather or Arrow IPC; {_AS_PARQUET}",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook; save its sheet as CSV",
    rb"(?s).{256}\0ustar": "a tar archive; unpack it, and name the folder",
    rb"(?i)\s*(%.*\n\s*)*@relation\s": f"ARFF; {_AS_PARQUET}",
    rb"%%MatrixMarket": f"Matrix Market text; {_AS_LIBSVM}",
    rb'\s*\[?\s*\{\s*"': f"JSON; {_AS_PARQUET}",
}
# A table could begin like these, so `--delimiter` overrules them.
_SPARSE_TEXTS = {
    # A label, a bar, and features. Either a space stands before the bar, or they have values.
    rb"[-+]?[\d.]+( [^|\n,;\t#]*\| ?[^|\s]+ [^|\s]|[^|\n,;\t#]*\|[^|\n]*[^|\s]:[-\d.]+\s)": (
        f"Vowpal Wabbit text; {_AS_LIBSVM}. For a table, pass --delimiter '|'"
    ),
    rb"\S+( +\d+:\d+:\S+){2}": f"libffm text (field:index:value); {_AS_LIBSVM}",
}


def refuse_foreign(file: InputFile, request: Request) -> None:
    known = _SIGNATURES if request.layout.delimiter else _SIGNATURES | _SPARSE_TEXTS
    for signature, what in known.items():
        if re.match(signature, file.head):
            raise DospaError(f"{file.name} is {what}")
