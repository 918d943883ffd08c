"""Users' text in the CSV files that the product writes."""


def safe_cell(value: object) -> object:
    """`value`, with an apostrophe in front if it is text that a spreadsheet would calculate."""
    if isinstance(value, str) and (
        value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@"))
    ):
        return f"'{value}"
    return value
