"""Reading xlsx, xls and ods workbooks as text cells. A non-empty cell is never read as blank."""

import io
import zipfile
import zlib
from xml.etree import ElementTree

from clicklr.readers.sources import SourceFile
from clicklr.readers.tabular.workbooks.worksheet import Worksheet, create_unreadable_error
lazy from clicklr.readers.tabular.workbooks.ods import read_ods
lazy from clicklr.readers.tabular.workbooks.xls import read_xls
lazy from clicklr.readers.tabular.workbooks.xlsx import read_xlsx

_ARCHIVE_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, ElementTree.ParseError),
    *(EOFError, OSError, RuntimeError, ValueError, LookupError, OverflowError),
)


def read_workbook(source: SourceFile) -> list[Worksheet]:
    """Read each worksheet of `source`, including hidden ones."""
    if not source.is_archive:
        return read_xls(source)
    try:
        with zipfile.ZipFile(io.BytesIO(source.data)) as archive:
            source.check_size(unpacked_bytes=sum(member.file_size for member in archive.infolist()))
            if "xl/workbook.xml" in archive.namelist():
                return read_xlsx(source, archive)
            if "content.xml" in archive.namelist():
                return read_ods(source, archive)
    except _ARCHIVE_ERRORS as error:
        raise create_unreadable_error(source, error) from None
    message = "is a ZIP archive, but not an xlsx or ods workbook. Unpack it, or save it as xlsx"
    raise source.create_error(message, code="invalid_format")
