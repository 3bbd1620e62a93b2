"""Files that bayesd does not read, known by their first bytes, and how to make a table of each."""

import bz2
import lzma
import re
from collections.abc import Callable
from typing import Any

from bayesd.schemas.errors import InputError

_HEAD_BYTES = 1024
_PACKED_HEAD_BYTES = 2**20  # bzip2 gives nothing before it has a whole block.
_R_DATA = rb"RD[XAB][23]\n|[XB]\n(?:\0\0\0[\x02\x03]|[\x02\x03]\0\0\0)"
_FROM_R = (
    "is R data (RData or RDS). In R, save the data frame with "
    'write.csv(data, "data.csv", row.names = FALSE)'
)
_FOREIGN = {
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0": (
        "is a Stata data set. In Stata, save it with: export delimited using data.csv"
    ),
    rb"\$FL[23]@\(#\)|.{40}ASCII SPSS PORT FILE": (
        "is an SPSS data file. In SPSS, save it as CSV with File, Export, CSV Data"
    ),
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": (
        "is a SAS data set. In SAS, save it with PROC EXPORT and DBMS=CSV"
    ),
    rb"FEA1\0\0\0\0": (
        "is Feather of version 1. Save it as Parquet, with pyarrow.parquet.write_table in "
        "Python or arrow::write_parquet in R"
    ),
    _R_DATA: _FROM_R,
    rb"SQLite format 3\0": "is a SQLite database. Export one table or query as CSV",
    rb"\x89HDF\r\n|CDF[\x01\x02\x05]": "is HDF5 or NetCDF. Save the table in it as CSV or Parquet",
    rb"MATLAB \d\.\d MAT-file": "is MATLAB data. Save it as CSV, with writetable",
    rb"\x93NUMPY|\x80[\x02-\x05]": "is a NumPy array or a Python pickle. Save it as CSV or Parquet",
    rb"\xd0\xcf\x11\xe0": "is an xls workbook, or has a password. Save it as plain xlsx or CSV",
    rb"PK\x03\x04.{26}mimetypeapplication/vnd\.oasis": "is OpenDocument. Save it as xlsx or CSV",
    rb"%PDF|<!DOCTYPE|<!doctype|<html|<\?xml": (
        "is a document, not a table. Open the table in a spreadsheet, and save it as xlsx or CSV"
    ),
    rb"\x1f\x8b|BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "is compressed. Unpack it first",
}
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"BZh": bz2.BZ2Decompressor,
    b"\xfd7zXZ": lambda: lzma.LZMADecompressor(memlimit=2**27),
}
_FORM = re.compile(rb"--[^\n]*\nContent-Disposition: form-data", re.IGNORECASE)


def refuse_foreign(content: bytes) -> None:
    """Raises `InputError`, with the format's name, for a file that must be converted first."""
    if re.match(_R_DATA, _unpacked_head(content)):  # R compresses all that it saves.
        raise InputError(f"The file {_FROM_R}.")
    for signature, fault in _FOREIGN.items():
        if re.match(signature, content[:_HEAD_BYTES], re.DOTALL):
            raise InputError(f"The file {fault}.")
    if _FORM.match(content):
        raise InputError("Send the file itself, not a form: curl --data-binary @FILE.")


def _unpacked_head(content: bytes) -> bytes:
    for signature, decompressor in _DECOMPRESSORS.items():
        if content.startswith(signature):
            try:
                return bytes(decompressor().decompress(content[:_PACKED_HEAD_BYTES], _HEAD_BYTES))
            except (OSError, lzma.LZMAError):
                break
    return b""
