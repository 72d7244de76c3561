"""The answer as plain text, for the terminal."""

import xarray as xr


def plain_answer(summary: xr.Dataset) -> str:
    return summary[["acceptance", "ess"]].median("seed").to_dataframe().to_string()
