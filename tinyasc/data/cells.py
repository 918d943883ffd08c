"""Users' text in the CSV files that the product writes."""


def safe_cell(value: object) -> object:
    """`value`, with an apostrophe in front if it is text that a spreadsheet would calculate."""
    if isinstance(value, str) and (
        value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@"))
    ):
        return f"'{value}"
    return value


def plain_cell(cell: str) -> str:
    """The text that `safe_cell` made `cell` from."""
    return cell[1:] if cell.startswith("'") and safe_cell(cell[1:]) == cell else cell
