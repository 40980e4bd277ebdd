"""Conversion of a rendered HTML report to the file format that its path selects."""

from pathlib import Path

from clicklr.schemas.errors import InputError

REPORT_SUFFIXES = (".html", ".htm", ".pdf")


def _convert_to_pdf(html: bytes) -> bytes:
    try:
        import weasyprint
    except ImportError:
        raise InputError(
            "PDF output requires the extra `pdf`. Run `pip install weasyprint`, or "
            '`pip install ".[pdf]"` in the clicklr checkout, or use a report name that ends in .html.',
            code="missing_extra",
        ) from None
    except OSError as error:
        raise InputError(
            f"PDF output requires the Pango system library, which WeasyPrint could not load ({error}). "
            "Install Pango, or use a report name that ends in .html.",
            code="missing_extra",
        ) from None
    # Reports embed their images, so no other protocol is needed.
    url_fetcher = weasyprint.URLFetcher(allowed_protocols={"data"})
    return weasyprint.HTML(string=html.decode(), url_fetcher=url_fetcher).write_pdf()


def convert_report(html: bytes, path: Path) -> bytes:
    """Return the content for `path`: `html` converted to PDF if its suffix is .pdf, and `html` otherwise."""
    return _convert_to_pdf(html) if path.suffix.lower() == ".pdf" else html
