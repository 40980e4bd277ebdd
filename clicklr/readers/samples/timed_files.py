"""Reading an annotation or a timed transcript as a sample, by the counting rules of a system."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from clicklr.readers.annotations.count_table import read_annotation_table
from clicklr.readers.dataframes import serialize_dataframe
from clicklr.readers.samples.options import ReadOptions
from clicklr.readers.samples.sample_table import ParsedFile, read_sample_table
from clicklr.readers.sources import SourceFile
from clicklr.schemas.settings import AnnotationRules


def _get_rules(source: SourceFile, options: ReadOptions) -> AnnotationRules:
    rules = options.annotation_rules
    if rules is None:
        message = (
            "is an annotation or a transcript, not a table. Make a table of it with `clicklr count` or "
            "`clicklr convert`, or give the counting rules under [annotations] in clicklr.toml"
        )
        raise source.create_error(message, code="missing_annotation_rules")
    # The files of a case need not be named as those of the population are.
    with suppress(re.error):
        if options.is_speaker_optional and not re.search(rules.speaker_pattern or "", Path(source.name).stem):
            return rules.model_copy(update={"speaker_pattern": None})
    return rules


def read_timed_sample(source: SourceFile, options: ReadOptions) -> ParsedFile:
    """Count `source` by `options.annotation_rules`, and validate the result as any table of counts."""
    table, warnings = read_annotation_table(source, _get_rules(source, options))
    if table.empty:
        raise source.create_error("has no speech to count", code="empty_file")
    # These names come from the file name, so an argument overrides them.
    overridden = ["recording", "speaker"] if table["speaker"].nunique() == 1 else ["recording"]
    table = table.drop(columns=[name for name in overridden if name in options.defaults])
    counts = SourceFile(source.name, serialize_dataframe(table, source.name))
    parsed = read_sample_table(counts, replace(options, column_mapping={}, keep_categoricals=False))
    return replace(parsed, warnings=(*warnings, *parsed.warnings))
