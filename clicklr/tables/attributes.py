"""The table of speaker attributes, with columns `speaker, attribute, value`."""

import pandas as pd

_EMPTY_ATTRIBUTES = pd.DataFrame(columns=["speaker", "attribute", "value"], dtype="str")


def create_empty_attributes() -> pd.DataFrame:
    return _EMPTY_ATTRIBUTES.copy(deep=False)
