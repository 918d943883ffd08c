import ast
import os
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import tinyasc

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
SHORTCUTS = {
    "=10, epochs=20": '=10, epochs=1, model="dcase22", filters=4, sample_rate=16000',
    "epochs=20": "epochs=1",
    'model="ascnet-s"': 'model="convsep", filters=4',
    'model = "ascnet-s"': r'model = "convsep"\nfilters = 4',
    "simpf=poolings)": "simpf=(poolings := poolings[:2]))",
}


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_without_outputs_and_uses_only_the_public_api(path):
    cells = code_cells(nbformat.read(path, as_version=4))
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    for node in ast.walk(ast.parse("\n".join(cell.source for cell in cells))):
        if isinstance(node, ast.Import | ast.ImportFrom) and "tinyasc" in ast.unparse(node):
            assert ast.unparse(node) == "import tinyasc"
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "tinyasc":
            assert node.attr in tinyasc.__all__


def test_the_notebooks_run_and_draw(tmp_path):
    """In one folder, so that they share a run, and in one kernel, to load TensorFlow once."""
    joined = nbformat.v4.new_notebook()
    for path in NOTEBOOKS:
        sources = ["%reset -f", *(cell.source for cell in code_cells(nbformat.read(path, 4)))]
        for written, quicker in SHORTCUTS.items():
            sources = [source.replace(written, quicker) for source in sources]
        joined.cells += map(nbformat.v4.new_code_cell, sources)
    client = NotebookClient(joined, resources={"metadata": {"path": tmp_path}})
    client.execute(env=os.environ | {"IPYTHONDIR": str(tmp_path / "runs" / "ipython")})
    for cell in joined.cells:
        pictures = [each for each in cell.outputs if "image/png" in each.get("data", {})]
        assert len(pictures) == cell.source.count("plt.show()"), cell.source
    assert [entry.name for entry in tmp_path.iterdir()] == ["runs"]
    for package in ("firmware", "door/firmware"):
        assert (tmp_path / "runs" / package / "CMakeLists.txt").is_file()
